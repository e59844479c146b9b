/* engine.c: opens TensorFlow and binds the calls of tf_api.h. */
#include "tensorflow/engine.h"

#include "base/file.h"
#include "kit/library.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#define LOG_VARIABLE "TF_CPP_MIN_LOG_LEVEL"
#ifdef __x86_64__
#define INSTALLER "pip install tensorflow-cpu"
#else
#define INSTALLER "pip install tensorflow"
#endif

wk_tf_api wk_tf;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char engine_name[64]; /* with its release; empty until it is open. Under lock. */

#define TYPE_ROW(ours, theirs, value) [WK_TYPE_##ours] = (value),
static const wk_tf_enum types[WK_TYPE_COUNT] = {WK_TF_TYPES(TYPE_ROW)};

wk_tf_enum wk_tf_type(wk_type type)
{
    return types[type];
}

wk_type wk_tf_wire_type(uint64_t type)
{
    type -= type > WK_TF_REFERENCE_OFFSET ? WK_TF_REFERENCE_OFFSET : 0;
    for (size_t i = 0; i < WK_TYPE_COUNT; i++)
        if (types[i] == type)
            return (wk_type)i;
    return WK_TYPE_INVALID;
}

wk_error *wk_tf_error(const TF_Status *status)
{
    wk_str message = wk_str_trim(wk_str_of(wk_tf.Message(status)));
    return wk_errorf(wk_tf.GetCode(status) == WK_TF_INVALID_ARGUMENT ? WK_INVALID_ARG : WK_INTERNAL,
                     "%.*s", (int)message.len, message.ptr);
}

/* The wheel's library has one name, and the C library that is released by itself has another. */
static wk_error *find(const char *configured, const char *folder, wk_library *out)
{
    wk_library_spec spec = {
        .title = "TensorFlow",
        .backend = "tensorflow",
        .file = "libtensorflow_cc.so",
        .soname = "libtensorflow_cc.so.2",
        .variable = "WHELK_TENSORFLOW_LIBRARY",
        .in_wheel = "tensorflow",
        .installer = INSTALLER,
    };
    wk_error *err = wk_library_open(&spec, configured, folder, out);
    if (!err)
        return NULL;
    spec.file = "libtensorflow.so";
    spec.soname = "libtensorflow.so.2";
    wk_error *second = wk_library_open(&spec, configured, folder, out);
    wk_error_free(second ? second : err);
    return second ? wk_error_append(err, ". In whelk's source folder, `python3 -m scripts.engines "
                                         "tensorflow PREFIX` puts it beside the backend")
                  : NULL;
}

static wk_error *bind_calls(const wk_library *library)
{
#define CALL_ROW(result, name, parameters) {"TF_" #name, offsetof(wk_tf_api, name)},
    static const wk_library_call calls[] = {WK_TF_CALLS(CALL_ROW)};
    const char *missing = wk_library_bind(library, calls, WK_COUNT_OF(calls), &wk_tf);
    if (!missing)
        return NULL;
    return wk_errorf(WK_UNAVAILABLE,
                     "'%s' is not a recent TensorFlow 2: it has no %s. Install one with "
                     "`" INSTALLER "`",
                     library->path, missing);
}

/* The engine writes to standard error by itself. Its warnings repeat the error of each failed run,
 * which would let any caller flood the log. Other loads may be reading the environment, whose list
 * setenv could free, so a new list takes its place. Its last entry keeps the limit from Python
 * workers, whose log would otherwise depend on the order of loads. */
static wk_error *quieten(void)
{
    static char errors_only[] = LOG_VARIABLE "=2";
    static char not_inherited[] = "WHELK_NOT_INHERITED=" LOG_VARIABLE;
    static char **list; /* kept for good */
    if (TRITONSERVER_LogIsEnabled(TRITONSERVER_LOG_VERBOSE) || getenv(LOG_VARIABLE))
        return NULL;
    size_t count = 0;
    while (environ && environ[count])
        count++;
    list = calloc(count + 3, sizeof *list);
    if (!list)
        return wk_error_no_memory();
    for (size_t i = 0; i < count; i++)
        list[i] = environ[i];
    list[count] = errors_only;
    list[count + 1] = not_inherited;
    __atomic_store_n(&environ, list, __ATOMIC_RELEASE);
    return NULL;
}

static wk_error *open_engine(const char *configured, TRITONBACKEND_Model *model)
{
    TRITONBACKEND_Backend *backend = NULL;
    TRITONBACKEND_ArtifactType artifact_type;
    const char *folder = NULL;
    WK_TRY_HOST(TRITONBACKEND_ModelBackend(model, &backend));
    WK_TRY_HOST(TRITONBACKEND_BackendArtifacts(backend, &artifact_type, &folder));
    WK_TRY(quieten());

    wk_library library = {0};
    wk_error *err = find(configured, folder, &library);
    if (!err)
        err = bind_calls(&library);
    if (!err) {
        snprintf(engine_name, sizeof engine_name, "TensorFlow %s", wk_tf.Version());
        WK_HOST_LOG(INFO, "using %s from %s", engine_name, library.path);
    }
    free(library.path);
    return err;
}

wk_error *wk_tf_open(const char *library, const wk_hosted_model *model)
{
    pthread_mutex_lock(&lock);
    wk_error *err = *engine_name ? NULL : open_engine(library, model->handle);
    pthread_mutex_unlock(&lock);
    return err ? err : wk_hosted_model_set_engine(model, engine_name);
}

/* A relative name is looked for in the model's folder first, and then by the system's loader. */
static wk_error *load_library(const wk_hosted_model *model, const char *name)
{
    char *own = wk_strf("%s/%s", model->folder, name);
    if (!own)
        return wk_error_no_memory();
    TF_Status *status = wk_tf.NewStatus();
    TF_Library *library =
        wk_tf.LoadLibrary(*name != '/' && wk_path_exists(own) ? own : name, status);
    wk_error *err = wk_tf_check(status);
    if (library)
        wk_tf.DeleteLibraryHandle(library); /* its operations stay registered */
    wk_tf.DeleteStatus(status);
    free(own);
    return wk_error_append(err, " (op_library_filename '%s')", name);
}

wk_error *wk_tf_load_operations(const wk_hosted_model *model)
{
    const json_t *files =
        json_object_get(json_object_get(model->config, "model_operations"), "op_library_filename");
    for (size_t i = 0; i < json_array_size(files); i++)
        WK_TRY(load_library(model, json_string_value(json_array_get(files, i))));
    return NULL;
}
