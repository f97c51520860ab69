/* Remembers what comgr made of ROCm's own copy and fill kernels, which every process compiles anew.
 *
 * This side turns a call into a list of parts, and a list of parts back into a result. The driver
 * decides whether a call depends on nothing else, and keeps the results.
 */
#include <link.h>
#include <sys/stat.h>

#include "preload.h"

typedef uint64_t handle; /* comgr wraps each in a struct, which is passed in the same way */
enum { LOG_DATA = 5, LAST_DATA_KIND = 0x20 };
static const char runtime_prefix[] = "__amd_rocclr_";

// clang-format off
#define FUNCTIONS(each)                                                                            \
    each(do_action, (int, handle, handle, handle))                                                 \
    each(action_data_count, (handle, int, size_t *))                                               \
    each(action_data_get_data, (handle, int, size_t, handle *))                                    \
    each(get_data, (handle, size_t *, char *))                                                     \
    each(get_data_name, (handle, size_t *, char *))                                                \
    each(create_data, (int, handle *))                                                             \
    each(set_data, (handle, size_t, const char *))                                                 \
    each(set_data_name, (handle, const char *))                                                    \
    each(release_data, (handle))                                                                   \
    each(data_set_add, (handle, handle))                                                           \
    each(action_info_get_isa_name, (handle, size_t *, char *))                                     \
    each(action_info_get_language, (handle, int *))                                                \
    each(action_info_get_logging, (handle, bool *))                                                \
    each(action_info_get_option_list_count, (handle, size_t *))                                    \
    each(action_info_get_option_list_item, (handle, size_t, size_t *, char *))
// clang-format on

struct comgr {
#define DECLARE(name, parameters) int(*name) parameters;
    FUNCTIONS(DECLARE)
    void *llvm, *clang; /* any function of each, which may be in a library of its own */
};

/* OpenCL loads comgr late and privately, so it may be visible only from the caller's library. */
static bool find_comgr(struct comgr *comgr, void *caller)
{
    Dl_info place;
    void *library = RTLD_NEXT;
    if (!dlsym(library, "amd_comgr_do_action") && dladdr(caller, &place))
        library = dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    bool is_whole = true;
#define FIND(name, parameters)                                                                     \
    is_whole &= (comgr->name = dlsym(library, "amd_comgr_" #name)) != NULL;
    FUNCTIONS(FIND)
    comgr->llvm = dlsym(library, "LLVMContextCreate");
    comgr->clang = dlsym(library, "_ZN5clang19getClangFullVersionB5cxx11Ev");
    if (library && library != RTLD_NEXT)
        dlclose(library);
    return is_whole;
}

struct parts {
    char *bytes;
    size_t length;
};

/* Gives the room for the part's bytes. */
static char *add(struct parts *parts, uint32_t kind, size_t size)
{
    if (!(parts->bytes = realloc(parts->bytes, parts->length + sizeof(struct part) + size)))
        fatal("out of memory");
    char *room =
        mempcpy(parts->bytes + parts->length, &(struct part){kind, size}, sizeof(struct part));
    parts->length = room + size - parts->bytes;
    return room;
}

/* Each of comgr's getters first gives a size, then fills a buffer. */
#define ADD_FROM(parts, kind, getter, ...)                                                         \
    ({                                                                                             \
        size_t size = 0;                                                                           \
        !getter(__VA_ARGS__, &size, NULL) && !getter(__VA_ARGS__, &size, add(parts, kind, size));  \
    })

static bool add_set(const struct comgr *comgr, struct parts *parts, handle set)
{
    bool is_whole = true;
    for (int kind = 1; kind <= LAST_DATA_KIND; kind++) {
        size_t count = 0;
        comgr->action_data_count(set, kind, &count); /* which fails for a kind that it lacks */
        for (size_t i = 0; i < count; i++) {
            handle data;
            if (comgr->action_data_get_data(set, kind, i, &data))
                return false;
            /* comgr cannot be given an empty log to replay, and the next call takes this result as
             * its input, so such a log is left out of both. */
            size_t length = 0;
            comgr->get_data(data, &length, NULL);
            if (length || kind != LOG_DATA)
                is_whole &= ADD_FROM(parts, PART_NAME, comgr->get_data_name, data) &&
                            ADD_FROM(parts, kind, comgr->get_data, data) && length;
            comgr->release_data(data);
        }
    }
    return is_whole;
}

struct library {
    const char *path;
    struct parts *parts;
};

/* The notes hold the build id, which tells builds apart where a file's size and time do not. */
static int add_notes(struct dl_phdr_info *info, size_t size, void *argument)
{
    (void)size;
    const struct library *library = argument;
    if (strcmp(info->dlpi_name, library->path))
        return 0;
    for (const Elf64_Phdr *each = info->dlpi_phdr; each < info->dlpi_phdr + info->dlpi_phnum;
         each++)
        if (each->p_type == PT_NOTE)
            memcpy(add(library->parts, PART_SETTING, each->p_filesz),
                   (void *)(info->dlpi_addr + each->p_vaddr), each->p_filesz);
    return 1;
}

static void add_build(struct parts *parts, void *function)
{
    Dl_info place;
    struct stat file = {0};
    if (function && dladdr(function, &place)) {
        stat(place.dli_fname, &file);
        dl_iterate_phdr(add_notes, &(struct library){place.dli_fname, parts});
    }
    uint64_t stamp[] = {file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec};
    memcpy(add(parts, PART_SETTING, sizeof stamp), stamp, sizeof stamp);
}

/* By these, comgr and clang find their headers and libraries. */
static void add_variables(struct parts *parts)
{
    static const char *const names[] = {"ROCM_PATH", "HIP_PATH", "LLVM_PATH",
                                        "HIP_DEVICE_LIB_PATH"};
    for (size_t i = 0; i < LENGTH(names); i++) {
        const char *value = getenv(names[i]) ?: "";
        memcpy(add(parts, PART_SETTING, strlen(value)), value, strlen(value));
    }
}

static bool add_settings(const struct comgr *comgr, struct parts *parts, int action, handle info)
{
    int language;
    bool logs;
    size_t count;
    if (comgr->action_info_get_language(info, &language) ||
        comgr->action_info_get_logging(info, &logs) ||
        comgr->action_info_get_option_list_count(info, &count))
        return false;
    int numbers[] = {action, language, logs};
    memcpy(add(parts, PART_SETTING, sizeof numbers), numbers, sizeof numbers);
    add_build(parts, comgr->do_action);
    add_build(parts, comgr->llvm);
    add_build(parts, comgr->clang);
    add_variables(parts);
    for (char **variable = environ; *variable; variable++)
        if ((!strncmp(*variable, "AMD_COMGR_", 10) && strcmp(*variable, "AMD_COMGR_CACHE=0")) ||
            !strcmp(*variable, "PUMICE_COMGR_CACHE=0"))
            return false;
    bool is_whole = ADD_FROM(parts, PART_SETTING, comgr->action_info_get_isa_name, info);
    for (size_t i = 0; i < count; i++)
        is_whole &= ADD_FROM(parts, PART_OPTION, comgr->action_info_get_option_list_item, info, i);
    return is_whole;
}

static int replay(const struct comgr *comgr, const char *bytes, const char *end, handle result)
{
    int status = 0;
    struct part part;
    for (const char *name = ""; bytes < end && !status; bytes += part.size) {
        memcpy(&part, bytes, sizeof part);
        bytes += sizeof part;
        handle data;
        if (part.kind == PART_NAME) {
            name = bytes;
        } else if (!(status = comgr->create_data(part.kind, &data))) {
            status = comgr->set_data_name(data, name) ?: comgr->set_data(data, part.size, bytes) ?: comgr->data_set_add(result, data);
            comgr->release_data(data);
        }
    }
    return status;
}

EXPORT int amd_comgr_do_action(int action, handle info, handle input, handle result)
{
    /* Bitcode that was made of an open source may still name a file, for the assembler to read. */
    static _Atomic bool has_met_open_call;
    struct comgr comgr;
    struct parts call = {0}, made = {0};
    bool is_known = find_comgr(&comgr, __builtin_return_address(0));
    if (!comgr.do_action)
        fatal("amd_comgr_do_action was called, but comgr is not loaded");
    is_known = is_known && !has_met_open_call && settings.process &&
               add_set(&comgr, &made, result) && !made.length &&
               add_settings(&comgr, &call, action, info) && add_set(&comgr, &call, input) &&
               memmem(call.bytes, call.length, runtime_prefix, strlen(runtime_prefix));

    /* The driver gives the result, or the key to remember it under, or an error. */
    struct reply reply = {.result = -1};
    if (is_known)
        reply = ask_driver(CONNECTION_IOCTL,
                           (struct message){REQUEST_RECALL, .length = call.length}, call.bytes);
    free(call.bytes);
    has_met_open_call |= reply.result == -ENOTSUP;
    struct part first = {0};
    if (!reply.result)
        memcpy(&first, reply.data, sizeof first);
    bool is_missing = !reply.result && first.kind == PART_SETTING;
    int status = reply.result || is_missing
                     ? comgr.do_action(action, info, input, result)
                     : replay(&comgr, reply.data, reply.data + reply.length, result);
    if (is_missing && !status) {
        memcpy(add(&made, PART_SETTING, first.size), reply.data + sizeof first, first.size);
        if (add_set(&comgr, &made, result))
            tell_driver(CONNECTION_IOCTL, (struct message){REQUEST_REMEMBER, .length = made.length},
                        made.bytes);
    }
    free(made.bytes);
    free(reply.data);
    return status;
}
