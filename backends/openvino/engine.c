/* engine.c: opens OpenVINO and binds the calls of ov_api.h. */
#include "openvino/engine.h"

#include "base/cpu.h"
#include "base/file.h"
#include "kit/library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

static const wk_library_spec library_spec = {
    .title = "OpenVINO",
    .backend = "openvino",
    .file = "libopenvino_c.so",
    .soname = "libopenvino_c.so.2651",
    .variable = "WHELK_OPENVINO_LIBRARY",
    .in_wheel = "openvino/libs",
    .installer = "pip install --upgrade openvino",
};

wk_ov_api wk_ov;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ov_core_t *shared_core; /* NULL until the engine is open. Set under lock. */
static char engine_name[64];

#define TYPE_ROW(ours, theirs, value) [WK_TYPE_##ours] = (value),
static const wk_ov_enum types[WK_TYPE_COUNT] = {WK_OV_TYPES(TYPE_ROW)};

wk_ov_enum wk_ov_type(wk_type type)
{
    return types[type];
}

wk_type wk_ov_wire_type(wk_ov_enum type)
{
    for (size_t i = 0; i < WK_TYPE_COUNT; i++)
        if (types[i] == type)
            return (wk_type)i;
    return WK_TYPE_INVALID;
}

const char *wk_ov_name(void)
{
    return engine_name;
}

const ov_core_t *wk_ov_shared_core(void)
{
    return shared_core;
}

/* Each layer of the engine puts its place in the source before the message, on a line of its own.
 */
static bool is_source_place(wk_str line)
{
    return wk_str_ends(line, WK_STR(":")) && (wk_str_starts(line, WK_STR("Exception from ")) ||
                                              wk_str_starts(line, WK_STR("Check '")));
}

/* The engine keeps one message for all threads, so two calls that fail at once may get the same. */
wk_error *wk_ov_error(wk_ov_status status, wk_code code)
{
    const char *message = status == WK_OV_INVALID_C_PARAM ? NULL : wk_ov.get_last_err_msg();
    wk_buf text = {0};
    for (wk_str rest = wk_str_of(message ? message : ""); rest.len;) {
        wk_str line = wk_str_trim(wk_str_cut(&rest, '\n'));
        if (line.len && !(is_source_place(line) && wk_str_trim(rest).len))
            wk_buf_addf(&text, "%s%.*s", text.len ? " " : "", (int)line.len, line.ptr);
    }
    wk_ov.free(message);
    wk_error *err = wk_errorf(code, "openvino error: %s",
                              text.len ? wk_buf_text(&text) : wk_ov.get_error_info(status));
    wk_buf_fini(&text);
    return err;
}

/* Left to itself the engine maps a model's weights, which a new file could then change under it;
 * binds whichever thread runs a model to one CPU; and knows nothing of a cgroup's quota. */
wk_error *wk_ov_core_new(ov_core_t **out)
{
    char threads[16];
    (void)snprintf(threads, sizeof threads, "%u", wk_cpu_budget());
    WK_TRY(WK_OV(core_create(out)));
    WK_TRY(WK_OV(core_set_property(*out, NULL, "ENABLE_MMAP", "NO")));
    WK_TRY(WK_OV(core_set_property(*out, "CPU", "ENABLE_CPU_PINNING", "NO")));
    return WK_OV(core_set_property(*out, "CPU", "INFERENCE_NUM_THREADS", threads));
}

static void forward_log(const char *message)
{
    WK_HOST_LOG(VERBOSE, "OpenVINO: %s", message);
}

/* A build's number starts with its release, as in 2026.5.1-23908. */
static wk_error *check_release(const wk_library *library)
{
    wk_ov_version version = {0};
    if (!wk_ov.version_free || wk_ov.get_openvino_version(&version) != 0)
        return wk_errorf(WK_UNAVAILABLE,
                         "'%s' is not OpenVINO's C library, libopenvino_c.so: it tells no version",
                         library->path);
    wk_str rest = wk_str_of(version.buildNumber);
    wk_str release = rest = wk_str_cut(&rest, '-');
    (void)snprintf(engine_name, sizeof engine_name, "OpenVINO %.*s", WK_STR_ARG(release));
    uint64_t year = 0;
    uint64_t minor = 0;
    bool is_old =
        wk_str_to_u64(wk_str_cut(&rest, '.'), &year) &&
        wk_str_to_u64(wk_str_cut(&rest, '.'), &minor) &&
        (year < WK_OV_OLDEST_YEAR || (year == WK_OV_OLDEST_YEAR && minor < WK_OV_OLDEST_MINOR));
    wk_ov.version_free(&version);
    return is_old ? wk_errorf(WK_UNAVAILABLE,
                              "'%s' is %s; expected %d.%d or later. Install it with `%s`",
                              library->path, engine_name, WK_OV_OLDEST_YEAR, WK_OV_OLDEST_MINOR,
                              library_spec.installer)
                  : NULL;
}

static wk_error *start(const wk_library *library)
{
#define CALL_ROW(result, name, parameters) {"ov_" #name, offsetof(wk_ov_api, name)},
    static const wk_library_call calls[] = {WK_OV_CALLS(CALL_ROW)};
    wk_ov = (wk_ov_api){0};
    const char *missing = wk_library_bind(library, calls, WK_COUNT_OF(calls), &wk_ov);
    WK_TRY(check_release(library));
    if (missing)
        return wk_errorf(WK_UNAVAILABLE, "'%s' is %s, but has no %s", library->path, engine_name,
                         missing);
    wk_ov_log_setter *set_log =
        (wk_ov_log_setter *)dlsym(library->handle, "ov_util_set_log_callback");
    if (set_log)
        set_log(forward_log); /* or it would print to standard output */
    ov_core_t *core = NULL;
    wk_error *err = wk_ov_core_new(&core);
    if (err) {
        wk_ov.core_free(core);
        return err;
    }
    shared_core = core;
    WK_HOST_LOG(INFO, "using %s from %s", engine_name, library->path);
    return NULL;
}

/* The engine's library lies with the openvino backend, which is beside any other. */
static wk_error *open_engine(const char *configured, TRITONBACKEND_Model *model)
{
    TRITONBACKEND_Backend *backend = NULL;
    TRITONBACKEND_ArtifactType artifact_type;
    const char *folder = NULL;
    WK_TRY_HOST(TRITONBACKEND_ModelBackend(model, &backend));
    WK_TRY_HOST(TRITONBACKEND_BackendArtifacts(backend, &artifact_type, &folder));
    char *beside = wk_strf("%s/../openvino", folder);
    if (!beside)
        return wk_error_no_memory();
    bool borrows = strcmp(wk_path_name(folder), "openvino") != 0 && wk_path_is_folder(beside);

    wk_library library = {0};
    wk_error *err = wk_library_open(&library_spec, configured, borrows ? beside : folder, &library);
    if (err)
        err = wk_error_append(err, ". In whelk's source folder, `python3 -m scripts.engines "
                                   "openvino PREFIX` puts it beside the backend");
    else
        err = start(&library);
    free(library.path);
    free(beside);
    return err;
}

wk_error *wk_ov_open(const char *library, const wk_hosted_model *model)
{
    pthread_mutex_lock(&lock);
    wk_error *err = shared_core ? NULL : open_engine(library, model->handle);
    pthread_mutex_unlock(&lock);
    return err;
}
