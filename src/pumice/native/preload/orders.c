/* What the driver may order the library to do while it answers a request. */
#include "preload.h"

static bool answer(struct order_reply *reply, int value)
{
    reply->value = value;
    return reply->is_due = true;
}

bool obey_order(const struct message *order, void *data, int file, struct order_reply *reply)
{
    uint64_t address = order->address, size = order->size;
    IF_SET(backend.note, order, data);
    switch (order->kind) {
    case ORDER_BACKEND:
        return answer(reply, IF_SET(backend.change, order));
    case ORDER_WRITE:
        return answer(reply, copy_to_user(address, data, order->length));
    case ORDER_MOVE_TO_FILE:
        return answer(reply, view_move(address, size, file));
    case ORDER_VIEW_FILE:
        return answer(reply, view_replace(address, size, file, *(uint64_t *)data, order->value));
    case ORDER_KEEP_FILE:
        file = fcntl(file, order->value ? F_DUPFD_CLOEXEC : F_DUPFD, 0);
        return answer(reply, file < 0 ? -errno : file);
    case ORDER_SEND_FILE:
        reply->file = fcntl(order->value, F_GETFD) < 0 ? NO_FILE : order->value;
        return answer(reply, reply->file < 0 ? -EBADF : 0);
    case ORDER_PRINT:
        dprintf(STDERR_FILENO, "%.*s", (int)order->length, (char *)data);
        return true;
    case ORDER_MAP:
        pages_map(pages_of(order->value), address, size);
        return true;
    case ORDER_UNMAP:
        pages_unmap(pages_of(order->value), address, size);
        return true;
    case ORDER_ALLOW:
        pages_allow(pages_of(order->value), address, size);
        return true;
    case ORDER_FORBID:
        pages_forbid(pages_of(order->value), address, size);
        return true;
    case ORDER_ALIAS:
        alias_set(pages_of(order->value), address, size, *(uint64_t *)data);
        return true;
    case ORDER_FORGET_CODE:
        code_unmapped(address, size);
        return true;
    case ORDER_HANDLERS:
        handlers_load(data, order->length);
        return true;
    case ORDER_START_QUEUE:
        start_queue(order->value, data);
        return true;
    case ORDER_STOP_QUEUE:
        queue_stop(order->value);
        return true;
    case ORDER_UPDATE_QUEUE:
        queue_update(order->value, address, size);
        return true;
    }
    return false;
}
