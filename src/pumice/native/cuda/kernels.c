/* The kernels that libcuda has: one for each descriptor and each variant that is launched. */
#include "nvidia.h"

enum { BUCKET_BITS = 12, DESCRIPTOR_KERNARG = 8, HIDDEN_ARGUMENTS = 256 };
enum { PREFERRED_CARVEOUT = 9 };
enum { LARGEST_SIZE = 1 << 28 }; /* a larger dword is more likely a float */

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

static bool is_lent(uint64_t address)
{
    nvidia_lock();
    bool result = loans_hold(address);
    nvidia_unlock();
    return result;
}

/* What a kernel reaches from a pointer that is known to be good needs no look at the page table. */
static void classify(struct cuda_variant *variant, const struct nvidia_kernel *kernel,
                     uint64_t kernarg, uint64_t wanted)
{
    uint32_t count = checks_everything() ? 0 : in_descriptor(kernel, DESCRIPTOR_KERNARG) / 8;
    variant->pointers = variant->aligned = variant->on_host = 0;
    for (uint32_t n = 0; n < MIN(count, WATCHED_ARGUMENTS) && wanted >> n; n++) {
        if (!(wanted >> n & 1) || !is_mapped(kernarg + 8 * n))
            continue;
        uint64_t value = ((uint64_t *)kernarg)[n], bit = 1ull << n;
        if (value % 4 || !(is_mapped(value) || (value >> 32 && is_lent(value))))
            continue;
        variant->pointers |= bit;
        variant->aligned |= value % 16 ? 0 : bit;
        if (cuda_holds(value))
            variant->checks_bounds |= vram_has_slack(value);
        else if (is_mapped(value))
            variant->on_host |= bit;
    }
}

/* Addresses that are counted in these are aligned. The hidden arguments have gaps with any bits. */
static uint64_t find_multiples(const struct nvidia_kernel *kernel, uint64_t kernarg,
                               uint64_t pointers, uint64_t wanted)
{
    uint32_t size = in_descriptor(kernel, DESCRIPTOR_KERNARG);
    uint32_t count = (size < HIDDEN_ARGUMENTS ? size : size - HIDDEN_ARGUMENTS) / 4;
    uint64_t multiples = 0;
    for (uint32_t n = 0; n < MIN(count, WATCHED_ARGUMENTS) && wanted >> n; n++) {
        if (pointers >> n / 2 & 1 || !is_mapped(kernarg + 4 * n))
            continue;
        uint32_t value = ((uint32_t *)kernarg)[n];
        multiples |= (uint64_t)(value % 16 == 0 && value < LARGEST_SIZE) << n;
    }
    return multiples & wanted;
}

static bool has_multiples(const struct nvidia_kernel *kernel, const struct packet *packet)
{
    uint64_t wanted = kernel->request.variant.multiples;
    return find_multiples(kernel, packet->kernarg_address, 0, wanted) == wanted;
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
    if (kernel->request.variant.lds_size == ANY_SIZE)
        variant.lds_size = ANY_SIZE;
    variant.checks_bounds = kernel->request.variant.checks_bounds;
    variant.heeds_failures |= kernel->request.variant.heeds_failures;
    classify(&variant, kernel, packet->kernarg_address, kernel->translation.arguments);
    variant.on_host &= kernel->translation.shared;
    variant.multiples = kernel->request.variant.multiples;
    return !memcmp(&variant, &kernel->request.variant, sizeof variant) &&
           has_multiples(kernel, packet);
}

void nvidia_kernel_load(struct nvidia_kernel *kernel, uint32_t context)
{
    void *module;
    nvidia_use(context);
    int error = cu.ModuleLoadData(&module, kernel->ptx)
                    ?: cu.ModuleGetFunction(&kernel->functions[context].handle, module, "run");
    if (!error && kernel->translation.carveout) /* only a hint */
        cu.FuncSetAttribute(kernel->functions[context].handle, PREFERRED_CARVEOUT,
                            kernel->translation.carveout);
    nvidia_use(0);
    if (!error)
        return;
    dprintf(STDERR_FILENO,
            "pumice: warning: a kernel runs on the CPU, because NVIDIA's driver cannot load it: "
            "%s\n",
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
    classify(&variant, kernel, packet->kernarg_address, UINT64_MAX);
    variant.multiples =
        find_multiples(kernel, packet->kernarg_address, variant.pointers, variant.multiples);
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
    request->variant.on_host &= translation->shared;
    request->variant.multiples = translation->multiples;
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
    bool lds_varies = false;
    shape.multiples = UINT64_MAX; /* each further variant counts on fewer, so there are not many */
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
            if (!has_multiples(kernel, packet))
                shape.multiples &= kernel->request.variant.multiples;
            lds_varies |= kernel->request.variant.lds_size != shape.lds_size;
            link = &kernel->next;
        }
    }
    shape.lds_size = lds_varies ? ANY_SIZE : shape.lds_size;
    return *link = translate(packet, gpu_id, shape);
}
