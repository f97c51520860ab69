// Integers of every width, divergent loops, private arrays, and calls.
#include <limits>
#include <type_traits>

#include "check.h"

#define CASE(expression)                                                                           \
    same_as_host(#expression, a, b, [] BOTH(T a, T b) -> T { return expression; })

template <class T> BOTH T divisor(T a, T b)
{
    return b == 0 || (a == std::numeric_limits<T>::min() && b == T(-1)) ? 7 : b;
}

template <class T> void arithmetic()
{
    using U = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
    auto a = random_integers<T>(1000), b = random_integers<T>(1000);
    CASE((U(a) + U(b)) ^ (U(a) - U(b)) * U(b));
    CASE(a / divisor(a, b));
    CASE(a % divisor(a, b));
    CASE(U(a / 10) + U(b % 3));
    CASE(U(a) << (b & (8 * sizeof(T) - 1)) ^ a >> (b >> 1 & (8 * sizeof(T) - 1)));
    CASE((a < b ? a : b) ^ (a >= 5 ? ~b : a | b));
    CASE(__builtin_popcountll(a) + 3 * __builtin_clzll(b | 1) + __builtin_ctzll(a | 1ull << 40));
}

BOTH uint32_t collatz(uint32_t n, uint32_t limit)
{
    uint32_t steps = 0;
    for (n = n % 10000 + 1; n != 1; steps++) {
        if (steps > limit % 200)
            return ~n;
        for (uint32_t k = 0; k < n % 3; k++)
            limit += k;
        n = n % 2 ? 3 * n + 1 : n / 2;
    }
    return steps;
}

template <class T, int N> BOTH uint32_t sort_privately(uint32_t seed, uint32_t pick)
{
    T values[N];
    for (int i = 0; i < N; i++) {
        T value = (seed = seed * 1664525 + 1013904223) >> 9;
        int j = i;
        for (; j > 0 && values[j - 1] > value; j--)
            values[j] = values[j - 1];
        values[j] = value;
    }
    return values[pick % N];
}

struct Triple {
    double x;
    int y[5];
};

BOTH __attribute__((noinline)) Triple stretch(Triple triple, uint32_t *counter)
{
    triple.y[++*counter % 5] += 3;
    triple.x *= 2;
    return triple;
}

BOTH __attribute__((noinline)) uint32_t fibonacci(uint32_t n)
{
    return n < 2 ? n : fibonacci(n - 1) + 2 * fibonacci(n - 2);
}

template <int N> BOTH __attribute__((noinline)) uint32_t scale(uint32_t x)
{
    return x * N + 1;
}

struct Shape {
    BOTH virtual uint32_t area(uint32_t side) const
    {
        return side * side;
    }
};
struct Triangle : Shape {
    BOTH uint32_t area(uint32_t side) const override
    {
        return side * side / 2;
    }
};

void control_flow()
{
    using T = uint32_t;
    auto a = random_integers<T>(300), b = random_integers<T>(300);
    CASE(collatz(a, b));
    CASE((sort_privately<int, 40>(a, b) + sort_privately<uint8_t, 19>(a, b)));
    CASE((sort_privately<uint64_t, 6>(a, b) + sort_privately<int, 12>(b, a)));
    CASE(({
        Triple triple = stretch(stretch({double(a % 100), {1, 2, 3, 4, 5}}, &b), &b);
        triple.y[a % 5] + T(triple.x) + b;
    }));
    CASE(fibonacci(a % 7) + b);
    CASE(({
        T (*functions[])(T) = {scale<3>, scale<5>, scale<7>};
        functions[a % 3](b);
    }));
    CASE(({
        Shape square;
        Triangle triangle;
        const Shape *volatile shape = a & 1 ? &square : &triangle;
        shape->area(b);
    }));
}

int main()
{
    arithmetic<int8_t>();
    arithmetic<uint8_t>();
    arithmetic<int16_t>();
    arithmetic<uint16_t>();
    arithmetic<int32_t>();
    arithmetic<uint32_t>();
    arithmetic<int64_t>();
    arithmetic<uint64_t>();
    control_flow();
    return finish();
}
