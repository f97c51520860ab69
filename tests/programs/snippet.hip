// SNIPPET(name, assembly) runs on v0 to v63, s24 to s31 and 4 KiB of LDS, with s[32:33] pointing to
// 4 KiB of global memory. All of that comes from the arguments, and goes back there.
typedef unsigned Vectors __attribute__((ext_vector_type(32)));
typedef unsigned Scalars __attribute__((ext_vector_type(8)));
extern __shared__ unsigned shared[];

__device__ void copy(unsigned *to, const unsigned *from)
{
#pragma nounroll
    for (int i = threadIdx.x; i < 1024; i += warpSize)
        to[i] = from[i];
}

#ifdef __gfx1250__ // for a tensor descriptor
#define MORE                                                                                       \
    , "s40", "s41", "s42", "s43", "s44", "s45", "s46", "s47", "s48", "s49", "s50", "s51", "s52",   \
        "s53", "s54", "s55"
#else
#define MORE
#endif

// LLVM cannot have both kinds of register as outputs, so the scalars travel in v64 to v71.
#define EACH_SCALAR(text) ".irp n,0,1,2,3,4,5,6,7\n" text "\n.endr\n"
#define SNIPPET(name, assembly)                                                                    \
    extern "C" __global__ __launch_bounds__(64) void name(void *vgprs, void *sgprs,                \
                                                          unsigned *memory, unsigned *lds)         \
    {                                                                                              \
        copy(shared, lds);                                                                         \
        Vectors *mine = (Vectors *)vgprs + 2 * threadIdx.x, low = mine[0], high = mine[1];         \
        Scalars scalars = *(Scalars *)sgprs;                                                       \
        asm volatile(EACH_SCALAR("v_readfirstlane_b32 s[24+\\n], v[64+\\n]") assembly              \
                     "\n" EACH_SCALAR("v_mov_b32 v[64+\\n], s[24+\\n]")                            \
                     : "+{v[0:31]}"(low), "+{v[32:63]}"(high), "+{v[64:71]}"(scalars)              \
                     : "{s[32:33]}"(memory), "v"(shared)                                           \
                     : "vcc", "scc", "memory", "s0", "s1", "s2", "s3", "s24", "s25", "s26", "s27", \
                       "s28", "s29", "s30", "s31", "s36", "s37", "s38", "s39" MORE);               \
        mine[0] = low, mine[1] = high, *(Scalars *)sgprs = scalars;                                \
        copy(lds, shared);                                                                         \
    }
