/* A queue as a stream. Kernels are launched as they come, and their packets retire as they end.
 * Any other packet, and a kernel that the NVIDIA GPU cannot run, waits for those and goes to aql.c.
 */
#include "nvidia.h"

enum { MOST_FLIGHTS = 256, LAUNCHES_PER_LOOK = 32, STATUS_SLOTS = 4 * MOST_QUEUES };
enum { MOST_RESIDENT = 32, GRID_TOO_LARGE = 720 };
enum { MOST_BLOCKS_ACROSS = 65535, PLAIN_LDS = 48 << 10, MOST_DYNAMIC_LDS = 8, UNTIMED = 2 };

/* A packet that the NVIDIA GPU has been given. */
struct flight {
    void *event;
    uint64_t launched_at, entry;
    uint32_t workgroups[3];
    bool is_marked; /* its event has been recorded */
    bool is_flat, can_fail, calls_host;
};

struct stream {
    void *handle;
    uint32_t context;
    uint64_t failed;
    struct cuda_fault *fault;
    uint64_t retired_at;
    uint64_t held_since; /* its next kernel has had to wait, for its own loading or another's */
    uint32_t count, marked, fallible, unlooked; /* flights: all, and some kinds */
    struct flight flights[MOST_FLIGHTS];        /* by their packets' indices */
};

static struct stream *streams[MOST_QUEUES];
static uint64_t others_held_until;
_Atomic bool queues_cooperate[MOST_QUEUES];

/* Slots are used again as late as possible, since a stream's kernels may outlive it. */
static struct stream *create_stream(void)
{
    static uint64_t failed, created;
    static struct cuda_fault *faults;
    nvidia_lock();
    faults = faults ?: nvidia_allocate_pinned(STATUS_SLOTS * sizeof *faults);
    failed = failed ?: nvidia_allocate(STATUS_SLOTS * sizeof(uint32_t));
    size_t slot = created++ % STATUS_SLOTS;
    struct stream *stream = allocate(sizeof *stream);
    *stream = (struct stream){nvidia_create_stream(), 0, failed + 4 * slot, &faults[slot]};
    stream->fault->running = 0;
    if (atomic_exchange(&stream->fault->is_set, false))
        CU(MemsetD8Async, stream->failed, 0, sizeof(uint32_t), stream->handle);
    nvidia_unlock();
    return stream;
}

static void destroy_handles(struct stream *stream)
{
    for (size_t n = 0; n < MOST_FLIGHTS; n++) {
        if (stream->flights[n].event)
            cu.EventDestroy_v2(stream->flights[n].event);
        stream->flights[n].event = NULL;
    }
    cu.StreamDestroy_v2(stream->handle);
}

/* Nothing may be in flight. */
static void move_stream(struct stream *stream, uint32_t context)
{
    destroy_handles(stream);
    nvidia_use(stream->context = context);
    stream->handle = nvidia_create_stream();
    nvidia_use(0);
}

/* Of the nth packet that has not retired. */
static uint64_t index_of(const struct queue *queue, uint32_t n)
{
    return queue->read + n;
}

static struct flight *flight_at(const struct queue *queue, uint32_t n)
{
    return &streams[queue->id]->flights[index_of(queue, n) % MOST_FLIGHTS];
}

static void land(struct stream *stream, struct flight *flight)
{
    stream->count--;
    stream->marked -= flight->is_marked;
    stream->fallible -= flight->can_fail;
    kernels_in_flight--;
    if (flight->calls_host)
        calls_end();
    *flight = (struct flight){flight->event};
}

static void retire(struct queue *queue, uint32_t count)
{
    struct stream *stream = streams[queue->id];
    nvidia_lock();
    host_copies_release();
    nvidia_unlock();
    for (uint64_t now = nanoseconds(); count--; stream->retired_at = now) {
        uint64_t started_at = MAX(flight_at(queue, 0)->launched_at, stream->retired_at);
        land(stream, flight_at(queue, 0));
        aql_retire(queue, started_at);
    }
}

static void mark(struct stream *stream, struct flight *flight)
{
    if (!flight->event) {
        nvidia_use(stream->context);
        cu.EventCreate(&flight->event, UNTIMED);
        nvidia_use(0);
    }
    cu.EventRecord(flight->event, stream->handle); /* an error shows when it is asked about */
    flight->is_marked = true;
    stream->marked++;
}

/* The oldest kernel in flight. */
static enum step blame(struct queue *queue, struct dispatch *dispatch, struct report report)
{
    uint32_t n = 0;
    while (n + 1 < streams[queue->id]->count && !flight_at(queue, n)->entry)
        n++;
    report.kernel_object = aql_packet(queue, index_of(queue, n))->kernel_object;
    dispatch->report = report;
    return STEP_BAD;
}

/* The NVIDIA GPU does not say which kernel has failed, but kernels say when they start. */
static enum step blame_running(struct queue *queue, struct dispatch *dispatch, struct report report)
{
    const struct stream *stream = streams[queue->id];
    uint32_t ended = stream->fault->running - (uint32_t)index_of(queue, 0);
    if (ended && ended < stream->count)
        retire(queue, ended);
    return blame(queue, dispatch, report);
}

static enum step read_fault(struct queue *queue, struct dispatch *dispatch)
{
    const struct cuda_fault *fault = streams[queue->id]->fault;
    retire(queue, fault->serial - (uint32_t)index_of(queue, 0));
    const struct flight *flight = flight_at(queue, 0);
    struct report report = {fault->kind, .wave = fault->wave, .lane = fault->lane,
                            .pc = flight->entry + fault->offset, .address = fault->address};
    memcpy(report.workgroup, fault->block, sizeof report.workgroup);
    for (int axis = 0; axis < 2 && flight->is_flat; axis++) {
        report.workgroup[axis + 1] = report.workgroup[axis] / flight->workgroups[axis];
        report.workgroup[axis] %= flight->workgroups[axis];
    }
    return blame(queue, dispatch, report);
}

/* Retire what has ended. */
static enum step look(struct queue *queue, struct dispatch *dispatch)
{
    struct stream *stream = streams[queue->id];
    stream->unlooked = 0;
    if (!stream->marked)
        mark(stream, flight_at(queue, stream->count - 1));
    uint32_t n = 0;
    while (!flight_at(queue, n)->is_marked)
        n++;
    int status = cu.EventQuery(flight_at(queue, n)->event);
    if (stream->fault->is_set)
        return read_fault(queue, dispatch);
    if (status == CUDA_NOT_READY) {
        uint64_t started_at = MAX(flight_at(queue, 0)->launched_at, stream->retired_at);
        if (settings.timeout && nanoseconds() - started_at > settings.timeout)
            return blame_running(queue, dispatch, (struct report){FAULT_TIMEOUT});
        pool_expect_work(); /* nothing would wake a worker when it ends */
        return STEP_BLOCKED;
    }
    if (status && status != CUDA_DEINITIALIZED)
        return blame_running(queue, dispatch, (struct report){FAULT_BACKEND});
    retire(queue, n + 1);
    return STEP_DONE;
}

/* False for a packet that is wrong, or whose grid is empty or too large for CUDA. */
static bool measure(const struct queue *queue, const struct packet *packet,
                    struct cuda_variant *shape, uint32_t workgroups[3])
{
    unsigned dimensions = packet->setup & 3;
    uint64_t workitems = 1, total = 1;
    *shape = (struct cuda_variant){.lds_size = packet->group_segment_size,
                                   .scratch_size = packet->private_segment_size};
    for (unsigned axis = 0; axis < 3; axis++) {
        uint32_t size = shape->size[axis] = axis < dimensions ? packet->workgroup_size[axis] : 1;
        uint32_t grid = axis < dimensions ? packet->grid_size[axis] : 1;
        if (!size || !grid || (workitems *= size) > MAX_WORKGROUP)
            return false;
        workgroups[axis] = (grid - 1) / size + 1;
        total = MIN(total * workgroups[axis], UINT32_MAX);
        shape->is_ragged |= grid % size != 0;
        shape->is_flat |= axis && workgroups[axis] > MOST_BLOCKS_ACROSS;
    }
    if (queues_cooperate[queue->id]) /* a multiprocessor shows as two compute units */
        shape->resident = MIN((total - 1) / (queue->setup.compute_units / 2) + 1, MOST_RESIDENT);
    return dimensions && (shape->is_flat ? total : workgroups[0]) <= INT32_MAX &&
           shape->lds_size <= queue->setup.lds_size && packet->kernarg_address % 8 == 0;
}

/* Scalar loads are wide, and may read a little past the end. */
static bool copy_arguments(struct cuda_launch *launch, size_t size)
{
    if (size && !is_mapped(launch->kernarg))
        return false;
    if (size && !is_mapped(launch->kernarg + size - 1))
        size = PAGE - launch->kernarg % PAGE;
    memcpy(launch->kernarg_copy, (void *)launch->kernarg, size);
    return true;
}

/* Nothing is known of memory that is not VRAM, so there the NVIDIA GPU is left to notice. */
static struct cuda_bounds bounds_of(uint64_t address)
{
    struct extent range = cuda_holds(address) ? vram_around(address) : (struct extent){0, -1};
    return (struct cuda_bounds){range.address, range.size};
}

static bool make_reachable(const struct nvidia_kernel *kernel, struct cuda_launch *launch)
{
    pins_make(kernel->translation.checks_pages);
    if (kernel->translation.checks_pages || kernel->request.variant.checks_bounds)
        loans_enter_pages();
    launch->code_bounds = bounds_of(launch->entry);
    for (uint64_t left = kernel->request.variant.pointers; left; left &= left - 1) {
        size_t n = __builtin_ctzll(left);
        uint64_t pointer = ((const uint64_t *)launch->kernarg_copy)[n];
        if (!pins_reach(pointer))
            return false;
        if (n < BOUNDED_ARGUMENTS)
            launch->bounds[n] = bounds_of(pointer);
    }
    host_copies_release();
    return true;
}

/* ROCm's own kernels share the queue of cooperative launches, and are not among them. */
static int submit(struct stream *stream, struct nvidia_kernel *kernel, struct cuda_launch *launch,
                  const uint32_t workgroups[3], uint32_t lds_size)
{
    struct nvidia_function *function = &kernel->functions[stream->context];
    if (lds_size > MAX(function->most_lds, PLAIN_LDS)) {
        int error = cu.FuncSetAttribute(function->handle, MOST_DYNAMIC_LDS, lds_size);
        if (error)
            return error;
        function->most_lds = lds_size;
    }
    uint32_t x = workgroups[0], y = workgroups[1], z = workgroups[2];
    uint32_t threads = kernel->translation.threads;
    if (kernel->request.variant.is_flat)
        x *= y * z, y = z = 1;
    if (kernel->request.variant.resident && !kernel->translation.is_internal)
        return cu.LaunchCooperativeKernel(function->handle, x, y, z, threads, 1, 1, lds_size,
                                          stream->handle, (void *[]){launch});
    return cu.LaunchKernel(function->handle, x, y, z, threads, 1, 1, lds_size, stream->handle,
                           (void *[]){launch}, NULL);
}

static bool start(struct stream *stream, struct nvidia_kernel *kernel, struct cuda_launch *launch,
                  const uint32_t workgroups[3], uint32_t lds_size)
{
    launch->pages = nvidia_pages();
    if (kernel->translation.calls_host)
        calls_expect(launch);
    if (stream->context)
        nvidia_use(stream->context);
    lds_size = ((lds_size + LDS_GRANULE - 1) & -LDS_GRANULE) + kernel->translation.extra_lds;
    int error = submit(stream, kernel, launch, workgroups, lds_size);
    if (stream->context)
        nvidia_use(0);
    if (error && kernel->translation.calls_host)
        calls_end();
    if (error == GRID_TOO_LARGE && !kernel->was_too_large)
        dprintf(STDERR_FILENO, "pumice: warning: a cooperative launch runs on the CPU, because the "
                               "NVIDIA GPU cannot hold all of its workgroups at once\n");
    kernel->was_too_large |= error == GRID_TOO_LARGE;
    return !error;
}

static bool is_busy(uint32_t context)
{
    for (size_t id = 0; kernels_in_flight && id < MOST_QUEUES; id++)
        if (streams[id] && streams[id]->count && streams[id]->context == context &&
            cu.StreamQuery(streams[id]->handle) == CUDA_NOT_READY)
            return true;
    return false;
}

/* Loading a kernel waits for all that run in its context, and libcuda serves nobody meanwhile. So
 * the wait is here instead, and for a second it keeps other queues from adding more. What still
 * runs then may be waiting for this kernel, which moves to another context. The two take turns. */
static bool must_wait(struct stream *stream, struct nvidia_kernel *kernel)
{
    uint64_t since = MAX(stream->held_since, stream->retired_at);
    bool is_due = stream->held_since && nanoseconds() - since > SECOND;
    for (uint32_t context = 0; context < MOST_CONTEXTS && kernel->ptx; context++) {
        bool is_loaded = kernel->functions[context].handle;
        if (context != stream->context && (stream->count || (context && !is_loaded && !is_due)))
            continue;
        if (!is_loaded && is_busy(context))
            continue;
        if (context != stream->context)
            move_stream(stream, context);
        if (!is_loaded) {
            others_held_until = 0;
            nvidia_kernel_load(kernel, context);
        }
        return others_held_until && nanoseconds() < others_held_until;
    }
    if (kernel->ptx && !stream->held_since)
        others_held_until = nanoseconds() + SECOND;
    return kernel->ptx;
}

/* Whether the NVIDIA GPU has taken it. */
static bool launch_kernel(struct queue *queue, const struct packet *packet, struct flight *flight)
{
    struct stream *stream = streams[queue->id];
    struct cuda_variant shape;
    struct nvidia_kernel *kernel = NULL;
    if (measure(queue, packet, &shape, flight->workgroups) && !host_aliases &&
        !(process_page->xnack_gpus >> queue->setup.gpu & 1)) {
        shape.heeds_failures = stream->fallible != 0;
        kernel = nvidia_kernel_find(packet, queue->setup.gpu_id, shape);
    }
    stream->held_since =
        kernel && must_wait(stream, kernel) ? stream->held_since ?: nanoseconds() : 0;
    if (!kernel || stream->held_since || !kernel->ptx)
        return false;

    const struct cuda_translation *translation = &kernel->translation;
    struct cuda_launch launch; /* too long to clear */
    launch.entry = translation->entry;
    launch.kernarg = packet->kernarg_address;
    launch.packet = (uintptr_t)packet;
    launch.queue = queue->setup.read_index - AMD_QUEUE_READ_INDEX;
    launch.serial = launch.dispatch_id = index_of(queue, stream->count);
    launch.failed = stream->failed;
    launch.fault = (uintptr_t)stream->fault;
    launch.follows_fallible = stream->fallible;
    launch.follows_any = stream->count;
    memcpy(launch.packet_copy, packet, sizeof launch.packet_copy);
    for (unsigned axis = packet->setup & 3; axis < 3; axis++)
        ((struct packet *)launch.packet_copy)->grid_size[axis] = 1;
    if (!copy_arguments(&launch, translation->kernarg_size))
        return false;

    nvidia_lock();
    bool is_started =
        make_reachable(kernel, &launch) &&
        start(stream, kernel, &launch, flight->workgroups, packet->group_segment_size);
    kernels_in_flight += is_started;
    nvidia_unlock();
    if (!is_started)
        return false;
    flight->entry = translation->entry;
    flight->is_flat = shape.is_flat;
    flight->calls_host = translation->calls_host;
    stream->fallible += flight->can_fail = translation->can_fail;
    if (!translation->is_internal)
        __atomic_fetch_add(&counters->dispatches, 1, __ATOMIC_RELAXED);
    return true;
}

static bool is_marker(const struct packet *packet)
{
    static const struct amd_signal *const none[LENGTH(packet->dependencies)];
    return (packet->header & 0xFF) == PACKET_AND &&
           !memcmp((const char *)packet + offsetof(struct packet, dependencies), none, sizeof none);
}

/* Whether the next packet has joined those in flight. */
static bool take(struct queue *queue)
{
    struct stream *stream = streams[queue->id];
    const struct packet *packet = aql_packet(queue, index_of(queue, stream->count));
    if (stream->count == MIN(MOST_FLIGHTS, queue->setup.ring_size / sizeof *packet) ||
        !is_mapped((uintptr_t)packet) || !aql_is_submitted(queue, index_of(queue, stream->count)))
        return false;
    struct flight *flight = flight_at(queue, stream->count);
    bool is_kernel = (packet->header & 0xFF) == PACKET_DISPATCH;
    if (!(is_kernel || (stream->count && is_marker(packet))) ||
        !aql_is_signal(packet->completion_signal) ||
        (is_kernel && !launch_kernel(queue, packet, flight)))
        return false;
    kernels_in_flight += !is_kernel;
    flight->launched_at = nanoseconds();
    stream->count++;
    if (packet->completion_signal)
        mark(stream, flight);
    return true;
}

static enum step cuda_step(struct queue *queue, struct dispatch *dispatch)
{
    if (queue->running || !aql_has_packet(queue))
        return STEP_EMPTY;
    nvidia_enter();
    struct stream *stream = streams[queue->id] = streams[queue->id] ?: create_stream();
    if (stream->unlooked < LAUNCHES_PER_LOOK && take(queue)) {
        stream->unlooked++;
        return STEP_DONE;
    }
    if (stream->count)
        return look(queue, dispatch);
    if (stream->held_since) {
        pool_expect_work();
        return STEP_BLOCKED;
    }
    enum step step = aql_step(queue, dispatch);
    if (step == STEP_STARTED && dispatch->total && !dispatch->kernel->kernel.is_internal)
        __atomic_fetch_add(&counters->cpu_fallbacks, 1, __ATOMIC_RELAXED);
    return step;
}

/* A kernel cannot be stopped, but its memory may be about to go, so it is given a moment. */
static void cuda_stop(struct queue *queue)
{
    struct stream *stream = streams[queue->id];
    queues_cooperate[queue->id] = false;
    if (!stream)
        return;
    nvidia_enter();
    uint64_t deadline = nanoseconds() + SECOND;
    while (cu.StreamQuery(stream->handle) == CUDA_NOT_READY && nanoseconds() < deadline)
        nanosleep(&(struct timespec){.tv_nsec = 100 * MICROSECOND}, NULL);
    kernels_in_flight -= stream->count;
    for (size_t n = 0; n < MOST_FLIGHTS; n++)
        if (stream->flights[n].calls_host)
            calls_end();
    destroy_handles(stream);
    free(stream);
    streams[queue->id] = NULL;
}

const struct queue_ops *cuda_queue(void)
{
    static struct queue_ops ops;
    if (!ops.step) {
        ops = aql_queue;
        ops.step = cuda_step;
        ops.stop = cuda_stop;
    }
    return &ops;
}
