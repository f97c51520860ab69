/* The kernels that libcuda has: one for each descriptor and each variant that is launched. */
#include "nvidia.h"

enum { BUCKET_BITS = 12, DESCRIPTOR_LDS = 0, DESCRIPTOR_KERNARG = 8 };

static struct nvidia_kernel *kernels[1 << BUCKET_BITS];

static uint32_t in_descriptor(const struct nvidia_kernel *kernel, size_t offset)
{
    uint32_t value;
    memcpy(&value, kernel->descriptor + offset, sizeof value);
    return value;
}

static bool checks_everything(void)
{
    static int answer = -1;
    if (answer < 0)
        answer = !strcmp(getenv("PUMICE_CUDA_CHECK") ?: "", "1");
    return answer;
}

/* A kernel need not check what it reaches from a pointer that is known to be good. */
static void classify(struct cuda_variant *variant, const struct nvidia_kernel *kernel,
                     uint64_t kernarg, uint64_t wanted)
{
    uint32_t count = checks_everything() ? 0 : in_descriptor(kernel, DESCRIPTOR_KERNARG) / 8;
    variant->pointers = variant->aligned = 0;
    for (uint32_t n = 0; n < MIN(count, WATCHED_ARGUMENTS) && wanted >> n; n++) {
        if (!(wanted >> n & 1) || !is_mapped(kernarg + 8 * n))
            continue;
        uint64_t value = ((uint64_t *)kernarg)[n], is_good = value % 4 == 0 && is_mapped(value);
        variant->pointers |= is_good << n;
        variant->aligned |= (uint64_t)(is_good && value % 16 == 0) << n;
    }
}

/* As in code.c, a new code epoch says only that some code has changed. */
static bool is_current(struct nvidia_kernel *kernel)
{
    struct code_key *key = &kernel->request.key;
    const struct cuda_translation *translation = &kernel->translation;
    if (key->code_epoch == code_epoch())
        return cuda_holds(key->address) ||
               !memcmp((void *)key->address, kernel->descriptor, sizeof kernel->descriptor);
    key->code_epoch = code_epoch();
    return code_is_unchanged(key->address, kernel->descriptor, sizeof kernel->descriptor) &&
           code_is_unchanged(translation->entry + translation->code_offset, kernel->code,
                             translation->code_size);
}

static bool suits(const struct nvidia_kernel *kernel, const struct packet *packet,
                  struct cuda_variant variant)
{
    variant.lds_size =
        variant.lds_size == in_descriptor(kernel, DESCRIPTOR_LDS) ? variant.lds_size : ANY_SIZE;
    variant.heeds_failures |= kernel->request.variant.heeds_failures;
    classify(&variant, kernel, packet->kernarg_address, kernel->translation.arguments);
    return !memcmp(&variant, &kernel->request.variant, sizeof variant);
}

void nvidia_kernel_load(struct nvidia_kernel *kernel)
{
    void *module;
    int error = cu.ModuleLoadData(&module, kernel->ptx)
                    ?: cu.ModuleGetFunction(&kernel->function, module, "run");
    if (error)
        dprintf(STDERR_FILENO,
                "pumice: warning: a kernel runs on the CPU, because NVIDIA's driver cannot load "
                "it: %s\n",
                nvidia_error(error));
    free(kernel->ptx);
    kernel->ptx = NULL;
}

static struct nvidia_kernel *translate(const struct packet *packet, uint32_t gpu_id,
                                       struct cuda_variant variant)
{
    struct nvidia_kernel *kernel = allocate(sizeof *kernel);
    struct cuda_request *request = &kernel->request;
    struct reply reply = {.result = copy_from_user(kernel->descriptor, packet->kernel_object,
                                                   sizeof kernel->descriptor)};
    if (variant.lds_size != in_descriptor(kernel, DESCRIPTOR_LDS))
        variant.lds_size = ANY_SIZE;
    classify(&variant, kernel, packet->kernarg_address, UINT64_MAX);
    *request = (struct cuda_request){{packet->kernel_object, gpu_id, .code_epoch = code_epoch()},
                                     variant,
                                     packet->kernarg_address};
    if (!reply.result)
        reply = ask_driver(CONNECTION_CODE,
                           (struct message){REQUEST_CUDA, .length = sizeof *request}, request);
    if (reply.result) {
        free(reply.data);
        free(kernel);
        return NULL;
    }
    const struct cuda_translation *translation =
        memcpy(&kernel->translation, reply.data, sizeof *translation);
    request->variant.heeds_failures |= translation->can_fail;
    request->variant.pointers &= translation->arguments;
    request->variant.aligned &= translation->arguments;
    kernel->code = allocate(translation->code_size);
    int error = copy_from_user(kernel->code, translation->entry + translation->code_offset,
                               translation->code_size);
    if (!error && reply.length > sizeof *translation) /* or the CPU's path reports it */
        kernel->ptx = strdup(reply.data + sizeof *translation);
    free(reply.data);
    return kernel;
}

/* NULL if there is no such kernel, which the CPU's path then reports. The module of one that has
 * gone stays loaded, since unloading waits for every running kernel. */
struct nvidia_kernel *nvidia_kernel_find(const struct packet *packet, uint32_t gpu_id,
                                         struct cuda_variant shape)
{
    uint64_t address = packet->kernel_object;
    if (!is_mapped(address) || !is_mapped(address + sizeof kernels[0]->descriptor - 1))
        return NULL;
    struct nvidia_kernel **link = &kernels[address * 0x9E3779B97F4A7C15 >> (64 - BUCKET_BITS)];
    for (struct nvidia_kernel *kernel; (kernel = *link);) {
        const struct code_key *key = &kernel->request.key;
        if (key->address != address || key->gpu_id != gpu_id) {
            link = &kernel->next;
        } else if (!is_current(kernel)) {
            *link = kernel->next;
            free(kernel->code);
            free(kernel->ptx);
            free(kernel);
        } else if (suits(kernel, packet, shape)) {
            return kernel;
        } else {
            link = &kernel->next;
        }
    }
    return *link = translate(packet, gpu_id, shape);
}
