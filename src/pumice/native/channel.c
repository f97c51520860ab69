/* The process's connections to the driver, and the orders that come back over them. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <unistd.h>

#include "gpu.h"

struct settings settings;

static struct {
    pthread_mutex_t lock;
    bool is_open;
    int fd;
} lines[LINES];

static void forget_driver(void)
{
    for (int i = 0; i < LINES; i++)
        if (lines[i].is_open)
            close(lines[i].fd);
    memset(lines, 0, sizeof lines);
    settings = (struct settings){0};
}
AFTER_FORK(forget_driver)

/* Linux checks the application's pointers for us, unless a sandbox forbids the call. */
static int copy_user(__typeof__(&process_vm_readv) copy, void *ours, uint64_t theirs, size_t size)
{
    struct iovec local = {ours, size}, remote = {(void *)theirs, size};
    ssize_t copied = size ? copy(getpid(), &local, 1, &remote, 1, 0) : 0;
    if (copied >= 0 || errno == EFAULT)
        return copied == (ssize_t)size ? 0 : -EFAULT;
    if (copy == process_vm_readv)
        memcpy(ours, remote.iov_base, size);
    else
        memcpy(remote.iov_base, ours, size);
    return 0;
}

int copy_from_user(void *to, uint64_t from, size_t size)
{
    return copy_user(process_vm_readv, to, from, size);
}

int copy_to_user(uint64_t to, const void *from, size_t size)
{
    return copy_user(process_vm_writev, (void *)from, to, size);
}

static bool receive(int fd, void *data, size_t size)
{
    while (size) {
        ssize_t done = recv(fd, data, size, 0);
        if (done == 0 || (done < 0 && errno != EINTR))
            return false;
        data += MAX(done, 0);
        size -= MAX(done, 0);
    }
    return true;
}

static bool transmit(int fd, struct message message, const void *data)
{
    struct iovec parts[] = {{&message, sizeof message}, {(void *)data, message.length}};
    while (parts[0].iov_len || parts[1].iov_len) {
        ssize_t done =
            sendmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL);
        if (done < 0 && errno != EINTR)
            return false;
        for (struct iovec *part = parts; done > 0; part++) {
            size_t step = MIN((size_t)done, part->iov_len);
            *part = (struct iovec){part->iov_base + step, part->iov_len - step};
            done -= step;
        }
    }
    return true;
}

static bool obey(int fd, const struct message *order, void *data)
{
    struct message done = {.kind = ORDER_DONE};
    switch (order->kind) {
    case ORDER_READ: {
        void *bytes = allocate(order->size);
        done.value = copy_from_user(bytes, order->address, order->size);
        done.length = done.value ? 0 : order->size;
        bool sent = transmit(fd, done, bytes);
        free(bytes);
        return sent;
    }
    case ORDER_WRITE:
        done.value = copy_to_user(order->address, data, order->length);
        return transmit(fd, done, NULL);
    case ORDER_PRINT:
        dprintf(STDERR_FILENO, "%.*s", (int)order->length, (char *)data);
        return true;
    case ORDER_MAP:
        pages_map(order->address, order->size, order->value);
        return true;
    case ORDER_UNMAP:
        pages_unmap(order->address, order->size);
        code_unmapped(order->address, order->size);
        return true;
    case ORDER_HANDLERS:
        handlers_load(data, order->length);
        return true;
    case ORDER_START_QUEUE:
        queue_start(order->value, data);
        return true;
    case ORDER_STOP_QUEUE:
        queue_stop(order->value);
        return true;
    case ORDER_PAUSE_QUEUE:
        queue_pause(order->value, order->address);
        return true;
    }
    return false;
}

static bool converse(int fd, struct message request, const void *data, struct reply *reply)
{
    struct message order;
    bool alive = transmit(fd, request, data);
    while (alive && receive(fd, &order, sizeof order)) {
        void *payload = allocate(order.length);
        alive = receive(fd, payload, order.length);
        if (alive && order.kind == ORDER_DONE) {
            *reply = (struct reply){order.value, payload, order.length};
            return true;
        }
        alive = alive && obey(fd, &order, payload);
        free(payload);
    }
    return false;
}

static bool connect_line(enum line line)
{
    /* Through a descriptor, since the directory's name may be too long for a socket's. */
    int directory = open(driver_directory(), O_PATH | O_CLOEXEC);
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path, sizeof name.sun_path, "/proc/self/fd/%d/socket", directory);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), error;
    while ((error = connect(fd, (struct sockaddr *)&name, sizeof name)) && errno == EINTR)
        continue;
    close(directory);
    struct message hello = {REQUEST_HELLO, .address = settings.process};
    struct reply reply;
    if (error || !converse(fd, hello, NULL, &reply)) {
        close(fd);
        return false;
    }
    if (!settings.process) {
        memcpy(&settings, reply.data, sizeof settings);
        pages_reserve();
    }
    free(reply.data);
    lines[line].fd = fd;
    return lines[line].is_open = true;
}

struct reply ask_driver(enum line line, struct message request, const void *data)
{
    struct reply reply = {.result = -EIO};
    pthread_mutex_lock(&lines[line].lock);
    bool alive = (lines[line].is_open || connect_line(line)) &&
                 converse(lines[line].fd, request, data, &reply);
    pthread_mutex_unlock(&lines[line].lock);
    /* ROCm would retry, or abort without saying why. A client of our own can take the error. */
    if (!alive && is_preloaded())
        fatal("lost the connection to the driver, so the GPU is gone");
    return reply;
}
