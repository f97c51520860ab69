/* The thread that waits for a new kernel's translation, so that the other queues go on. */
#include "queues.h"

struct request {
    uint64_t kernel_object;
    uint32_t gpu, gpu_id, size[3];
    uint32_t code_epoch; /* lest a failure that nobody has heard of be taken for a later kernel's */
    struct shader shader;
    uint32_t padding; /* requests are compared whole */
};

/* One that has failed stays until its queue has asked again. */
struct job {
    struct request request;
    int error;
    struct job *next;
};

LOCK(lock);
static struct job *jobs;
static _Atomic uint32_t unfinished;
static struct eventcount wanted;
static bool has_thread;

static void forget_jobs(void)
{
    jobs = NULL;
    unfinished = has_thread = 0;
}
AFTER_FORK(forget_jobs)

static struct code_key key_of(const struct kernel *kernel, uint32_t gpu_id)
{
    return (struct code_key){kernel->entry, gpu_id, kernel->wave_size, kernel->mode};
}

/* A kernel can start where another unit's last call would return to. */
static const struct layout *layout_at(const struct jump_target *target, const struct shape *shape)
{
    return target->block == target->unit->header->entry_block ? &shape->layout : &no_layout;
}

static int load(const struct request *request)
{
    static struct jump_cache cache;
    static struct shape shape;
    int error;
    pages_enter(request->gpu);
    struct loaded_kernel *loaded =
        code_find_kernel(request->kernel_object, &request->shader, request->gpu_id, &error);
    const struct jump_target *target =
        loaded ? code_find(&cache, key_of(&loaded->kernel, request->gpu_id), &error) : NULL;
    if (!target)
        return error;
    shape_compute(&shape, request->size, &loaded->kernel);
    variant_find(target->unit, layout_at(target, &shape));
    return 0;
}

/* Where it is in the list, or else the list's end. */
static struct job **link_to(const struct request *request)
{
    struct job **link = &jobs;
    while (*link && memcmp(&(*link)->request, request, sizeof *request))
        link = &(*link)->next;
    return link;
}

static void remove_job(struct job **link)
{
    struct job *job = *link;
    *link = job->next;
    free(job);
}

static void load_requests(void *unused)
{
    (void)unused;
    for (;;) {
        uint32_t seen = wanted.count;
        pthread_mutex_lock(&lock);
        struct job *job = jobs;
        while (job && job->error != -EAGAIN)
            job = job->next;
        pthread_mutex_unlock(&lock);
        if (!job) {
            eventcount_await(&wanted, seen, 0);
            continue;
        }
        int error = load(&job->request);
        pthread_mutex_lock(&lock);
        if (!(job->error = error))
            remove_job(link_to(&job->request));
        pthread_mutex_unlock(&lock);
        unfinished--;
        pool_expect_work();
    }
}

static int ask(struct request request)
{
    HOLD(lock);
    struct job **link = link_to(&request);
    if (!*link) {
        *(*link = allocate(sizeof **link)) = (struct job){request, -EAGAIN};
        unfinished++;
        if (!has_thread)
            start_thread("pumice-loader", load_requests, NULL);
        has_thread = true;
        eventcount_advance(&wanted);
    }
    int error = (*link)->error;
    if (error != -EAGAIN)
        remove_job(link);
    return error;
}

int loader_find_code(struct dispatch *dispatch)
{
    uint64_t kernel_object = dispatch->launch.kernel_object;
    const uint32_t *size = dispatch->launch.size, gpu_id = dispatch->queue->setup.gpu_id;
    struct loaded_kernel *loaded = dispatch->kernel =
        code_look_up_kernel(kernel_object, &dispatch->launch.shader);
    const struct jump_target *target =
        loaded ? code_look_up(&current_worker->jumps, key_of(&loaded->kernel, gpu_id)) : NULL;
    if (target) {
        shape_compute(&dispatch->shape, size, &loaded->kernel);
        dispatch->entry_block = target->block;
        dispatch->variant = variant_look_up(target->unit, layout_at(target, &dispatch->shape));
        if (dispatch->variant)
            return 0;
    }
    return ask((struct request){kernel_object,
                                dispatch->queue->setup.gpu,
                                gpu_id,
                                {size[0], size[1], size[2]},
                                code_epoch(),
                                dispatch->launch.shader});
}

bool loader_is_idle(void)
{
    return !unfinished;
}
