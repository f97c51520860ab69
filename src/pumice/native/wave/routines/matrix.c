/* Matrix products, a row of the result at a time. */
#include "routines.h"

#define AT(place) (arrays[(place) / MAX_LANES] + (place) % MAX_LANES)
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))

#define ROWS(type, lanes, multiply_add)                                                            \
    for (const uint32_t *row = product->places; row < steps; row += 3) {                           \
        typedef type vector __attribute__((ext_vector_type(lanes), aligned(4)));                   \
        vector sum = *(const vector *)AT(row[0]);                                                  \
        for (const uint32_t *step = steps; step < end; step += 2)                                  \
            sum = multiply_add((vector) * AT(row[1] + step[0]),                                    \
                               *(const vector *)AT(row[2] + step[1]), sum);                        \
        *(vector *)(result + row[0]) = sum;                                                        \
    }

#define MATRIX(name, type, multiply_add)                                                           \
    void name(type *result, const type *const *arrays, const struct product *product)              \
    {                                                                                              \
        const uint32_t *steps = product->places + 3 * product->row_count,                          \
                       *end = steps + 2 * product->step_count;                                     \
        if (product->width == 4)                                                                   \
            ROWS(type, 4, multiply_add)                                                            \
        else if (product->width == 16)                                                             \
            ROWS(type, 16, multiply_add)                                                           \
        else                                                                                       \
            ROWS(type, 32, multiply_add)                                                           \
    }

MATRIX(matrix_i32, uint32_t, MULTIPLY_ADD)
MATRIX(matrix_f32, float, __builtin_elementwise_fma)
MATRIX(matrix_f64, double, __builtin_elementwise_fma)
