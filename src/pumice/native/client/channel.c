/* The process's connections to the driver: a request goes out, and orders come back until it is
 * done. */
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/un.h>

#include "client.h"

struct channel_handlers channel_handlers;
struct settings settings;
const struct process_page *process_page;

static struct connection_state {
    pthread_mutex_t lock;
    int fd;
    ino_t inode; /* zero if it was never opened */
} connections[CONNECTIONS];

union file_space {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

static ino_t inode_of_socket(int fd)
{
    struct stat file;
    return !syscall(SYS_fstat, fd, &file) && S_ISSOCK(file.st_mode) ? file.st_ino : 0;
}

/* The program may have closed the descriptor, and may now have a file of its own there. */
static bool is_open(const struct connection_state *connection)
{
    return connection->inode && inode_of_socket(connection->fd) == connection->inode;
}

static void forget_driver(void)
{
    for (int i = 0; i < CONNECTIONS; i++)
        if (is_open(&connections[i]))
            close(connections[i].fd);
    memset(connections, 0, sizeof connections);
    settings = (struct settings){0};
}
AFTER_FORK(forget_driver)

static bool receive(int fd, void *data, size_t size, int *file)
{
    while (size) {
        union file_space space;
        struct msghdr parcel = {.msg_iov = &(struct iovec){data, size},
                                .msg_iovlen = 1,
                                .msg_control = &space,
                                .msg_controllen = sizeof space};
        ssize_t done = recvmsg(fd, &parcel, MSG_CMSG_CLOEXEC);
        if (done == 0 || (done < 0 && errno != EINTR))
            return false;
        if (done > 0 && parcel.msg_flags & MSG_CTRUNC)
            fatal("cannot take a file from the driver; raise `ulimit -n`");
        if (done > 0 && CMSG_FIRSTHDR(&parcel))
            memcpy(file, CMSG_DATA(&space.header), sizeof *file);
        data += MAX(done, 0);
        size -= MAX(done, 0);
    }
    return true;
}

static bool transmit(int fd, struct message message, const void *data, int file)
{
    struct iovec parts[] = {{&message, sizeof message}, {(void *)data, message.length}};
    union file_space space = {.bytes = {0}};
    space.header = (struct cmsghdr){CMSG_LEN(sizeof file), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(&space.header), &file, sizeof file);
    struct msghdr parcel = {.msg_iov = parts,
                            .msg_iovlen = 2,
                            .msg_control = &space,
                            .msg_controllen = file < 0 ? 0 : sizeof space};
    while (parts[0].iov_len || parts[1].iov_len) {
        ssize_t done = sendmsg(fd, &parcel, MSG_NOSIGNAL);
        if (done < 0 && errno != EINTR)
            return false;
        for (struct iovec *part = parts; done > 0; part++) {
            size_t step = MIN((size_t)done, part->iov_len);
            *part = (struct iovec){part->iov_base + step, part->iov_len - step};
            done -= step;
            parcel.msg_controllen = 0;
        }
    }
    return true;
}

static bool answer_read(int fd, uint64_t address, uint64_t size)
{
    void *bytes = allocate(size);
    int error = copy_from_user(bytes, address, size);
    bool sent = transmit(fd, (struct message){ORDER_DONE, error, .length = error ? 0 : size}, bytes,
                         NO_FILE);
    free(bytes);
    return sent;
}

static bool obey(int fd, const struct message *order, void *data, int file)
{
    struct order_reply reply = {.file = NO_FILE};
    if (order->kind == ORDER_READ)
        return answer_read(fd, order->address, order->size);
    return channel_handlers.obey(order, data, file, &reply) &&
           (!reply.is_due ||
            transmit(fd, (struct message){ORDER_DONE, reply.value}, NULL, reply.file));
}

static bool converse(int fd, struct message request, const void *data, struct reply *reply)
{
    bool alive = transmit(fd, request, data, NO_FILE);
    struct message order;
    for (int file = NO_FILE; alive && receive(fd, &order, sizeof order, &file); file = NO_FILE) {
        void *payload = allocate(order.length);
        alive = receive(fd, payload, order.length, &file);
        if (alive && order.kind == ORDER_DONE) {
            *reply = (struct reply){order.value, payload, order.length, file};
            return true;
        }
        alive = alive && obey(fd, &order, payload, file);
        free(payload);
        if (file >= 0)
            close(file);
    }
    return false;
}

static int needed(int fd)
{
    if (fd < 0 && (errno == EMFILE || errno == ENFILE))
        fatal("cannot reach the driver (%s); raise `ulimit -n`", strerror(errno));
    return fd;
}

static int dial(void)
{
    int fd = needed(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)), error;
    if (fd >= 0 && fd <= STDERR_FILENO) { /* which the program has closed, and may yet print to */
        int low = fd;
        fd = needed(fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
        close(low);
    }
    /* Through a descriptor, since the directory's name may be too long for a socket's. */
    int directory = needed(open(driver_directory(), O_PATH | O_CLOEXEC));
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path, sizeof name.sun_path, "/proc/self/fd/%d/socket", directory);
    while ((error = connect(fd, (struct sockaddr *)&name, sizeof name)) && errno == EINTR)
        continue;
    close(directory);
    if (error)
        close(fd);
    return error ? NO_FILE : fd;
}

/* The mapping keeps the file's lock, and so tells the driver when this address space ends. */
static void become_client(const struct reply *reply)
{
    void *page = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, reply->file, 0);
    if (page == MAP_FAILED)
        fatal("cannot map the driver's page (%s); is `ulimit -v` set?", strerror(errno));
    madvise(page, PAGE, MADV_DONTFORK);
    close(reply->file);
    process_page = page;
    memcpy(&settings, reply->data, sizeof settings);
    channel_handlers.greeted();
}

static bool open_connection(struct connection_state *connection)
{
    int fd = dial();
    struct message hello = {REQUEST_HELLO, .address = settings.process};
    struct reply reply;
    if (fd < 0 || !converse(fd, hello, NULL, &reply)) {
        close(fd);
        return false;
    }
    if (reply.result)
        fatal("the driver cannot take another process (%s); raise its `ulimit -n`",
              strerror(-reply.result));
    if (!settings.process)
        become_client(&reply);
    free(reply.data);
    connection->fd = fd;
    connection->inode = inode_of_socket(fd);
    return true;
}

struct reply ask_driver(enum connection kind, struct message request, const void *data)
{
    struct connection_state *connection = &connections[kind];
    struct reply reply = {.result = -EIO, .file = NO_FILE};
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&connection->lock);
    bool alive = (is_open(connection) || open_connection(connection)) &&
                 converse(connection->fd, request, data, &reply);
    pthread_mutex_unlock(&connection->lock);
    pthread_setcancelstate(cancel_state, NULL);
    /* ROCm would retry, or abort without saying why. A client of our own can take the error. */
    if (!alive && is_preloaded())
        fatal("lost the connection to the driver, so the GPU is gone");
    return reply;
}

void channel_wait_for(enum connection connection)
{
    pthread_mutex_lock(&connections[connection].lock);
    pthread_mutex_unlock(&connections[connection].lock);
}

int tell_driver(enum connection connection, struct message request, const void *data)
{
    struct reply reply = ask_driver(connection, request, data);
    free(reply.data);
    return reply.result;
}
