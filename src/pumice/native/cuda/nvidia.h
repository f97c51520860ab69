/* What the parts of the NVIDIA back end share, and the little of libcuda that they use. */
#pragma once

#include "abi/cuda_abi.h"
#include "cuda.h"

enum { CUDA_OUT_OF_MEMORY = 2, CUDA_DEINITIALIZED = 4, CUDA_NOT_READY = 600 };
enum { MOST_CONTEXTS = 8 };

struct cuda_place {
    int kind, device;
};

struct cuda_properties {
    int kind, handle_types;
    struct cuda_place place;
    uint64_t unused[2];
};

struct cuda_access {
    struct cuda_place place;
    int flags;
};

/* Each is in libcuda with "cu" in front. */
#define CUDA_FUNCTIONS(X)                                                                          \
    X(Init, unsigned)                                                                              \
    X(GetErrorString, int, const char **)                                                          \
    X(DevicePrimaryCtxRetain, void **, int)                                                        \
    X(CtxCreate_v2, void **, unsigned, int)                                                        \
    X(CtxSetCurrent, void *)                                                                       \
    X(CtxSynchronize, void)                                                                        \
    X(MemAddressReserve, uint64_t *, size_t, size_t, uint64_t, uint64_t)                           \
    X(MemCreate, uint64_t *, size_t, const struct cuda_properties *, uint64_t)                     \
    X(MemRelease, uint64_t)                                                                        \
    X(MemMap, uint64_t, size_t, size_t, uint64_t, uint64_t)                                        \
    X(MemUnmap, uint64_t, size_t)                                                                  \
    X(MemSetAccess, uint64_t, size_t, const struct cuda_access *, size_t)                          \
    X(MemAlloc_v2, uint64_t *, size_t)                                                             \
    X(MemHostAlloc, void **, size_t, unsigned)                                                     \
    X(MemHostRegister_v2, uint64_t, size_t, unsigned)                                              \
    X(MemHostUnregister, uint64_t)                                                                 \
    X(MemcpyAsync, void *, const void *, size_t, void *)                                           \
    X(MemsetD8Async, uint64_t, unsigned char, size_t, void *)                                      \
    X(StreamCreate, void **, unsigned)                                                             \
    X(StreamDestroy_v2, void *)                                                                    \
    X(StreamQuery, void *)                                                                         \
    X(StreamSynchronize, void *)                                                                   \
    X(EventCreate, void **, unsigned)                                                              \
    X(EventDestroy_v2, void *)                                                                     \
    X(EventRecord, void *, void *)                                                                 \
    X(EventQuery, void *)                                                                          \
    X(ModuleLoadData, void **, const char *)                                                       \
    X(ModuleGetFunction, void **, void *, const char *)                                            \
    X(FuncSetAttribute, void *, int, int)                                                          \
    X(LaunchCooperativeKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
      unsigned, void *, void **)                                                                   \
    X(LaunchKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,  \
      void *, void **, void **)

#define DECLARE(name, ...) int (*name)(__VA_ARGS__);
extern HIDDEN struct libcuda {
    CUDA_FUNCTIONS(DECLARE)
} cu;
#undef DECLARE

/* nvidia.c. All that follows, but for calls.c and kernels.c, needs the lock. */
extern HIDDEN void *nvidia_stream; /* for copies */
void nvidia_enter(void);           /* lets this thread call libcuda */
void nvidia_use(uint32_t context); /* until it next enters, which is to the first */
void nvidia_synchronize(void);
void nvidia_lock(void); /* and enters */
void nvidia_unlock(void);
const char *nvidia_error(int error);
void nvidia_check(int error, const char *what);
#define CU(name, ...) nvidia_check(cu.name(__VA_ARGS__), "cu" #name)
uint64_t nvidia_allocate(size_t size); /* both give zeros, for good */
void *nvidia_allocate_pinned(size_t size);
void *nvidia_create_stream(void);

/* vram.c */
void vram_start(void);
struct extent vram_around(uint64_t address);
bool cuda_holds(uint64_t address);
bool vram_has_slack(uint64_t address); /* which is mapped with its allocation, and is no one's */

/* loans.c */
bool loans_hold(uint64_t address);
void loans_enter_pages(void);

/* pages.c */
uint64_t nvidia_pages(void);
void nvidia_pages_set(struct extent range, uint8_t kind);

/* pins.c */
extern HIDDEN _Atomic int host_aliases; /* ranges at a second address, which only the CPU follows */
void cuda_note(const struct message *order, const void *data);
void pins_make(bool of_shared_memory_too);
bool pins_reach(uint64_t address); /* pins what is there, and says if the NVIDIA GPU can see it */
bool pins_hold(uint64_t address, size_t size); /* one allocation that a copy engine can use */
void pins_forget(struct extent range, bool is_urgent); /* if the addresses are wanted again */

/* copy.c */
bool cuda_copy(void *to, const void *from, size_t size);
void nvidia_copy(void *to, const void *from, size_t size);

/* host_copies.c */
extern HIDDEN _Atomic uint32_t kernels_in_flight;
void host_copies_start(void);
void host_copies_release(void);

/* queue.c */
extern HIDDEN _Atomic bool queues_cooperate[MOST_QUEUES]; /* by id: HIP's cooperative launches */

/* calls.c */
void calls_expect(struct cuda_launch *launch);
void calls_end(void);

/* kernels.c, under the queues' lock */
struct nvidia_kernel {
    struct cuda_request request;
    struct cuda_translation translation;
    char *ptx; /* NULL if it has to run on the CPU */
    struct nvidia_function {
        void *handle; /* once it is loaded */
        uint32_t most_lds;
    } functions[MOST_CONTEXTS];
    bool was_too_large; /* for a cooperative launch */
    char descriptor[64], *code;
    struct nvidia_kernel *next;
};

struct nvidia_kernel *nvidia_kernel_find(const struct packet *packet, uint32_t gpu_id,
                                         struct cuda_variant shape);
void nvidia_kernel_load(struct nvidia_kernel *kernel, uint32_t context);

INLINE bool overlaps(struct extent a, struct extent b)
{
    return a.address < b.address + b.size && b.address < a.address + a.size;
}
