// WAVES(name, assembly) is SNIPPET for many waves, each with registers of its own and no memory.
// v0 to v63 come from the argument, and v0 to v31 go back there. s36 to s51 are free.
typedef unsigned Vectors __attribute__((ext_vector_type(32)));

#define WAVES(name, assembly)                                                                      \
    extern "C" __global__ __launch_bounds__(64) void name(Vectors *registers)                      \
    {                                                                                              \
        Vectors *mine = registers + 2 * (blockIdx.x * blockDim.x + threadIdx.x);                   \
        asm volatile(assembly "\ns_nop 15\ns_nop 15"                                               \
                     : "+{v[0:31]}"(mine[0])                                                       \
                     : "{v[32:63]}"(mine[1])                                                       \
                     : "vcc", "scc", "s48", "s49", "s50", "s51", "s36", "s37", "s38", "s39",       \
                       "s40", "s41", "s42", "s43", "s44", "s45", "s46", "s47");                    \
    }
