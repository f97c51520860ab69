/* printf and assert. Clang turns printf into the three calls below, which talk to the host through
 * ROCm's hostcall buffer; runtime/hsa/hostcall.py describes that, and is the other end. */
#pragma once

extern "C" __device__ int printf(const char *format, ...) __attribute__((format(printf, 1, 2)));

namespace __hostcall
{
struct Header {
    ulong next, lanes;
    uint service, control;
};

struct Buffer {
    Header *headers;
    ulong (*payloads)[64][8];
    ulong *doorbell;
    ulong free, ready, index_mask;
};

enum { HIDDEN_OFFSET = 80, PRINTF = 2, BEGIN = 1, END = 2, LENGTH_SHIFT = 5, WORDS = 7 };

/* Both stacks are linked by tagged indices. The tag changes when a packet is freed. */
__PUMICE_FUNCTION ulong pop(Buffer *buffer)
{
    ulong top = __atomic_load_n(&buffer->free, __ATOMIC_ACQUIRE);
    while (!top || !__atomic_compare_exchange_n(&buffer->free, &top,
                                                buffer->headers[top & buffer->index_mask].next,
                                                false, __ATOMIC_ACQUIRE, __ATOMIC_ACQUIRE))
        top = __atomic_load_n(&buffer->free, __ATOMIC_ACQUIRE);
    return top;
}

__PUMICE_FUNCTION void push(Buffer *buffer, ulong *stack, ulong packet)
{
    ulong &next = buffer->headers[packet & buffer->index_mask].next, top = *stack;
    do
        next = top;
    while (!__atomic_compare_exchange_n(stack, &top, packet, false, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED));
}

__PUMICE_FUNCTION void ring(ulong *signal)
{
    __atomic_fetch_add(&signal[1], 1, __ATOMIC_RELEASE);
    __atomic_store_n((ulong *)signal[2], signal[3], __ATOMIC_RELEASE);
    __builtin_amdgcn_s_sendmsg(1, __builtin_amdgcn_readfirstlane(signal[3]) & 0xFF);
}

/* The active lanes share one packet, and the first of them manages it. */
static __device__ __attribute__((noinline)) ulong send(ulong message, const ulong *words,
                                                       uint count, bool is_last)
{
    Buffer *buffer = (Buffer *)__HIDDEN(ulong, HIDDEN_OFFSET);
    ulong lanes = __builtin_amdgcn_ballot_w64(true);
    uint lane = __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0));
    bool is_first = lane == __builtin_ctzl(lanes);
    ulong packet = is_first ? pop(buffer) : 0;
    uint index = __builtin_amdgcn_readfirstlane(packet & buffer->index_mask);
    Header *header = &buffer->headers[index];
    ulong *payload = buffer->payloads[index][lane];
    payload[0] = (message & ~0xFEul) | count << LENGTH_SHIFT | is_last * END;
    for (uint i = 0; i < count; i++)
        payload[1 + i] = words[i];
    __builtin_amdgcn_wave_barrier();
    if (is_first) {
        header->lanes = lanes, header->service = PRINTF, header->control = 1;
        push(buffer, &buffer->ready, packet);
        ring(buffer->doorbell);
    }
    __builtin_amdgcn_wave_barrier();
    while (__builtin_amdgcn_readfirstlane(__atomic_load_n(&header->control, __ATOMIC_ACQUIRE)))
        __builtin_amdgcn_s_sleep(1);
    message = *(volatile ulong *)payload;
    __builtin_amdgcn_wave_barrier();
    if (is_first)
        push(buffer, &buffer->free, packet + buffer->index_mask + 1);
    return message;
}
} // namespace __hostcall

/* Marked as used only where the source can print, since that costs every compilation time. */
#ifdef __PUMICE_PRINTS
#define __PRINTF_PART extern "C" __device__ __attribute__((used)) ulong

__PRINTF_PART __ockl_printf_begin(ulong stream)
{
    return __hostcall::send(__hostcall::BEGIN, &stream, 1, false);
}

__PRINTF_PART __ockl_printf_append_args(ulong message, uint count, ulong a, ulong b, ulong c,
                                        ulong d, ulong e, ulong f, ulong g, uint is_last)
{
    ulong words[] = {a, b, c, d, e, f, g};
    return __hostcall::send(message, words, count, is_last);
}

__PRINTF_PART __ockl_printf_append_string_n(ulong message, const char *text, ulong size,
                                            uint is_last)
{
    if (!text)
        text = "(null)", size = 7;
    for (ulong done = 0, part; done < size; done += part) {
        ulong words[__hostcall::WORDS] = {};
        part = min(size - done, sizeof words);
        for (uint i = 0; i < part; i++)
            words[i / 8] |= ulong(uchar(text[done + i])) << i % 8 * 8;
        message = __hostcall::send(message, words, (part + 7) / 8, is_last && done + part == size);
    }
    return message;
}
#endif

#define abort() __builtin_trap()
#ifdef NDEBUG
#define assert(...) ((void)0)
#else
#define assert(...)                                                                                \
    ((__VA_ARGS__)                                                                                 \
         ? (void)0                                                                                 \
         : (printf("%s:%d: assertion `%s' failed\n", __FILE__, __LINE__, #__VA_ARGS__), abort()))
#endif
