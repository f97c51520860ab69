/* Making blobs runnable, without the dynamic loader: its lock may be held by a thread that waits on
 * us. */
#include "code.h"

void *(*resolve_import)(const char *name);

/* Gives the end of the blob. */
static const void *place(const struct blob *blob, char *code)
{
    const struct import *imports = (void *)(blob + 1);
    memcpy(code, imports + blob->import_count, blob->code_size);
    for (uint32_t i = 0; i < blob->import_count; i++)
        *(void **)(code + imports[i].slot) = resolve_import(imports[i].name);
    return (char *)(imports + blob->import_count) + blob->code_size;
}

static void seal(void *code, size_t size)
{
    if (mprotect(code, size, PROT_READ | PROT_EXEC))
        fatal("cannot make translated code executable (%s)", strerror(errno));
}

void *blob_load(const struct blob *blob)
{
    char *code = map_pages(blob->code_size);
    place(blob, code);
    seal(code, blob->code_size);
    return code;
}

/* The handlers by key. Only the thread that is loading a unit uses them. */
static struct handler {
    uint64_t key;
    void *code;
    struct handler *next;
} *handlers[1024];

void handlers_load(const void *data, size_t length)
{
    size_t room = 3 * length; /* the smallest handler takes 24 bytes here, and 64 there */
    char *start = map_pages(room), *code = start;
    for (const void *end = data + length; data < end;) {
        struct handler *handler = allocate(sizeof *handler);
        memcpy(&handler->key, data, sizeof handler->key);
        const struct blob *blob = data + sizeof handler->key;
        handler->code = code;
        handler->next = handlers[handler->key % LENGTH(handlers)];
        handlers[handler->key % LENGTH(handlers)] = handler;
        data = place(blob, code);
        code += (blob->code_size + 63) & -64;
    }
    seal(start, code - start);
}

void handlers_link(struct op *ops, uint32_t count)
{
    for (struct op *op = ops; op < ops + count; op++) {
        struct handler *handler = handlers[op->key % LENGTH(handlers)];
        while (handler->key != op->key)
            handler = handler->next;
        op->run = handler->code;
    }
}
