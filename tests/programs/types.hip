// Kernels that give back what they were passed. hipcc builds this too, with ROCm's own headers.
#include <hip/hip_runtime.h>

#include <hip/hip_fp16.h>

typedef float real;
enum class Colour : short { red, green };
struct Wrapper {
    float value;
};
struct Mixed {
    int count;
    double value;
};
struct Span {
    const float *data;
};
template <class T> struct Accumulator {
    using type = T;
};

// clang-format off
#define ECHO(name, parameter, value)                                                               \
    __global__ void name(parameter, double *out) { *out = (value); }

ECHO(of_typedef, real a, a)
ECHO(of_int, int a, a)
ECHO(of_bool, bool a, a)
ECHO(of_half, __half a, __half2float(a))
ECHO(of_enum, Colour a, short(a))
ECHO(of_vector, float2 a, a.y)
ECHO(of_wrapper, Wrapper a, a.value)
ECHO(of_mixed, Mixed a, a.value)
ECHO(of_span, Span a, *a.data)
ECHO(of_reference, const float &a, a)
ECHO(to_real, const real *__restrict__ a, *a)
ECHO(to_half, __half *a, __half2float(*a))
ECHO(to_bool, bool *a, *a)
ECHO(to_int8, int8_t *a, *a)
ECHO(to_bytes, unsigned char *a, *a)
ECHO(to_vector, float2 *a, a->y)
ECHO(to_rows, float (*a)[2], a[0][1])
ECHO(to_mixed, Mixed *a, a->value)
ECHO(to_wrapper, Wrapper *a, a->value)
namespace inner { extern "C" ECHO(in_c, float a, a) }
extern "C" ECHO(to_real_in_c, float *a, *a)

template <class T> ECHO(dependent, typename Accumulator<T>::type a, a)
template __global__ void dependent<float>(float, double *);

#ifdef __HIPCC_RTC__
typedef float triple __attribute__((ext_vector_type(3)));
struct Node : Mixed {
    Node *next;
    union { int whole; float real; };
    int flag : 1;
};
ECHO(of_bf16, __bf16 a, a)
ECHO(to_bf16, __bf16 *a, *a)
ECHO(of_complex, _Complex float a, __imag__ a)
ECHO(of_wide, __int128 a, long(a >> 80))
ECHO(of_triple, triple a, a.z)
ECHO(to_triple, triple *a, a->z)
ECHO(to_node, Node *a, a->real)
#endif

__device__ real table[2][3];
// clang-format on

#ifndef __HIPCC_RTC__
int main()
{
}
#endif
