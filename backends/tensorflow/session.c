/* session.c: see session.h. */
#include "tensorflow/session.h"

#include "base/file.h"
#include "base/stub_file.h"
#include "tensorflow/message.h"
#include "tensorflow/restore.h"

#include <malloc.h>
#include <stdio.h>

#define GRAPH_MAX_BYTES ((size_t)INT32_MAX) /* protobuf's limit */
#define MAX_TAGS 16
#define NODE_DEVICE 4

/* What the steps of one load share. */
typedef struct {
    const wk_tf_options *options;
    TF_SessionOptions *configured;
    TF_Status *status;
} loader;

TF_Operation *wk_tf_session_node(const wk_tf_session *session, wk_str name)
{
    name = wk_tf_node_of(name);
    char *text = strndup(name.ptr, name.len);
    TF_Operation *node = text ? wk_tf.GraphOperationByName(session->graph, text) : NULL;
    free(text);
    return node;
}

bool wk_tf_session_tensor(const wk_tf_session *session, wk_str name, wk_tf_output *out)
{
    TF_Operation *node = wk_tf_session_node(session, name);
    uint64_t index = 0;
    wk_str_cut(&name, ':');
    if (!node || (name.len && !wk_str_to_u64(name, &index)) ||
        index >= (uint64_t)wk_tf.OperationNumOutputs(node))
        return false;
    *out = (wk_tf_output){node, (int)index};
    return true;
}

static void log_config(const char *model, wk_str config)
{
    wk_buf hex = {0};
    for (size_t i = 0; i < config.len; i++)
        wk_buf_addf(&hex, "%02x", (unsigned char)config.ptr[i]);
    WK_HOST_LOG(VERBOSE, "model '%s': ConfigProto %s", model, wk_buf_text(&hex));
    wk_buf_fini(&hex);
}

static wk_error *loader_init(loader *self, const wk_tf_options *options, int device)
{
    *self = (loader){options, wk_tf.NewSessionOptions(), wk_tf.NewStatus()};
    wk_buf config = {0};
    wk_tf_options_encode(options, device, &config);
    if (!config.failed)
        wk_tf.SetConfig(self->configured, config.ptr, config.len, self->status);
    if (options->path && TRITONSERVER_LogIsEnabled(TRITONSERVER_LOG_VERBOSE))
        log_config(options->model, wk_buf_str(&config));
    wk_error *err = config.failed ? wk_error_no_memory() : wk_tf_check(self->status);
    wk_buf_fini(&config);
    return err;
}

static void loader_fini(loader *self)
{
    wk_tf.DeleteSessionOptions(self->configured);
    wk_tf.DeleteStatus(self->status);
}

static bool is_on_cpu(wk_str node)
{
    wk_str device = wk_tf_field(node, NODE_DEVICE);
    return memmem(device.ptr, device.len, "CPU", 3) || memmem(device.ptr, device.len, "cpu", 3);
}

/* Sends to the device every node that does not ask for the CPU, as Triton does. Of two values of a
 * field, the last counts. */
static void place_nodes(wk_str graph, int device, wk_buf *out)
{
    char name[32] = "";
    if (device >= 0)
        snprintf(name, sizeof name, "/device:GPU:%d", device);
    wk_proto_reader reader = {.rest = graph};
    const char *start = graph.ptr;
    for (wk_proto_field field; wk_proto_next(&reader, &field); start = reader.rest.ptr) {
        if (field.tag != WK_PROTO_BYTES(WK_TF_GRAPH_NODES) || is_on_cpu(field.bytes)) {
            wk_buf_add(out, start, (size_t)(reader.rest.ptr - start));
            continue;
        }
        wk_proto_add_length(out, WK_TF_GRAPH_NODES,
                            field.bytes.len + wk_proto_bytes_size(NODE_DEVICE, strlen(name)));
        wk_buf_add_str(out, field.bytes);
        wk_proto_add_bytes(out, NODE_DEVICE, wk_str_of(name));
    }
    wk_buf_add(out, start, (size_t)(graph.ptr + graph.len - start)); /* whatever is broken */
}

static wk_error *import(const loader *self, wk_tf_session *session, wk_str graph, int device)
{
    wk_buf placed = {0};
    if (device != WK_TF_ANY_DEVICE) {
        place_nodes(graph, device, &placed);
        graph = wk_buf_str(&placed);
    }
    session->graph = wk_tf.NewGraph();
    TF_ImportGraphDefOptions *how = wk_tf.NewImportGraphDefOptions();
    if (!placed.failed)
        wk_tf.GraphImportGraphDef(session->graph, &(wk_tf_buffer){graph.ptr, graph.len, NULL}, how,
                                  self->status);
    wk_tf.DeleteImportGraphDefOptions(how);
    wk_error *err = placed.failed ? wk_error_no_memory() : wk_tf_check(self->status);
    wk_buf_fini(&placed);
    WK_TRY(err);
    session->handle = wk_tf.NewSession(session->graph, self->configured, self->status);
    return wk_tf_check(self->status);
}

static wk_error *load_graphdef(const loader *self, wk_tf_session *session, int device,
                               wk_buf *source)
{
    WK_TRY(wk_file_read(self->options->path, GRAPH_MAX_BYTES, source));
    WK_TRY(import(self, session, wk_buf_str(source), device));
    size_t position = 0;
    if (!wk_tf.GraphNextOperation(session->graph, &position))
        return wk_errorf(WK_INVALID_ARG, "it has an empty network; expected a binary GraphDef");
    return NULL;
}

static wk_error *load_saved_model(const loader *self, wk_tf_session *session, wk_buf *source)
{
    char *words = strdup(*self->options->tags ? self->options->tags : "serve");
    if (!words)
        return wk_error_no_memory();
    const char *tags[MAX_TAGS];
    int count = 0;
    char *rest = words;
    for (; rest; count++) {
        rest += strspn(rest, " ");
        tags[count] = strsep(&rest, count + 1 < MAX_TAGS ? "," : "");
    }

    wk_tf_buffer *meta = wk_tf.NewBuffer();
    session->graph = wk_tf.NewGraph();
    session->handle =
        wk_tf.LoadSessionFromSavedModel(self->configured, NULL, self->options->path, tags, count,
                                        session->graph, meta, self->status);
    wk_buf_add(source, meta->data, meta->length);
    wk_tf.DeleteBuffer(meta);
    free(words);
    WK_TRY(wk_tf_check(self->status));
    return source->failed ? wk_error_no_memory() : NULL;
}

/* The engine's loader takes no device, and chooses the first GPU. For another it only reads the
 * graph, which is then imported and restored here. */
static wk_error *load_on_later_gpu(const loader *self, wk_tf_session *session, int device,
                                   wk_buf *source)
{
    loader on_cpu;
    wk_tf_session reader = {0};
    wk_error *err = loader_init(&on_cpu, self->options, WK_TF_CPU);
    if (!err)
        err = load_saved_model(&on_cpu, &reader, source);
    wk_tf_session_fini(&reader);
    loader_fini(&on_cpu);
    WK_TRY(err);
    WK_TRY(import(self, session, wk_tf_field(wk_buf_str(source), WK_TF_SAVED_GRAPH), device));
    return wk_tf_restore(session, self->options->path, wk_buf_str(source));
}

static wk_error *run_init_ops(const loader *self, const wk_tf_session *session)
{
    const json_t *names = self->options->init_ops;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        const TF_Operation *node = wk_tf_session_node(session, wk_str_of(name));
        if (!node)
            return wk_errorf(WK_INVALID_ARG, "the graph has no node '%s', which '%s' lists", name,
                             self->options->init_ops_file);
        wk_tf.SessionRun(session->handle, NULL, NULL, NULL, 0, NULL, NULL, 0, &node, 1, NULL,
                         self->status);
        WK_TRY(wk_error_wrap(wk_tf_check(self->status), "init op '%s'", name));
    }
    return NULL;
}

/* Takes err. */
static wk_error *explain(wk_error *err, const wk_tf_options *options)
{
    char *file = wk_strf("%s%s", options->path, options->is_graphdef ? "" : "/saved_model.pb");
    if (file && wk_stub_kind_of(file) == WK_STUB_LFS_POINTER)
        err = wk_error_append(err, ". The file is a Git LFS pointer: run `git lfs pull`");
    else if (strstr(err->message, "Invalid GraphDef"))
        err = wk_error_append(err, ". Expected a binary one, not text or a saved_model.pb");
    else if (strstr(err->message, "matching supplied tags"))
        err = wk_error_append(err, ". The parameter TF_GRAPH_TAG chooses the tags");
    else if (strstr(err->message, "Op type not registered"))
        err = wk_error_append(err, " Name its library in model_operations.op_library_filename");
    free(file);
    return wk_error_wrap(err, "unable to load model '%s' from '%s'", options->model, options->path);
}

static wk_error *load(const loader *self, wk_tf_session *session, int device, wk_buf *source)
{
    if (self->options->is_graphdef)
        WK_TRY(load_graphdef(self, session, device, source));
    else if (device > 0)
        WK_TRY(load_on_later_gpu(self, session, device, source));
    else
        WK_TRY(load_saved_model(self, session, source));
    return run_init_ops(self, session);
}

wk_error *wk_tf_session_init(wk_tf_session *session, const wk_tf_options *options, int device,
                             wk_buf *source)
{
    loader self;
    wk_error *err = loader_init(&self, options, device);
    if (!err)
        err = load(&self, session, device, source);
    loader_fini(&self);
    malloc_trim(0); /* loading frees several copies of the graph, which malloc would keep */
    return err ? explain(err, options) : NULL;
}

wk_error *wk_tf_session_init_empty(wk_tf_session *session, const wk_tf_options *options, int device)
{
    loader self;
    wk_error *err = loader_init(&self, options, device);
    if (!err)
        err = import(&self, session, WK_STR(""), WK_TF_ANY_DEVICE);
    loader_fini(&self);
    return err;
}

void wk_tf_session_fini(wk_tf_session *session)
{
    if (session->handle) {
        TF_Status *status = wk_tf.NewStatus();
        wk_tf.CloseSession(session->handle, status);
        wk_host_log_failure(wk_to_host(wk_tf_check(status)), "close a TensorFlow session");
        wk_tf.DeleteSession(session->handle, status);
        wk_tf.DeleteStatus(status);
    }
    if (session->graph)
        wk_tf.DeleteGraph(session->graph);
    *session = (wk_tf_session){0};
}

bool wk_tf_session_has_gpu(const wk_tf_session *session, int device)
{
    char ending[32];
    snprintf(ending, sizeof ending, "/device:GPU:%d", device);
    TF_Status *status = wk_tf.NewStatus();
    TF_DeviceList *devices = wk_tf.SessionListDevices(session->handle, status);
    bool found = false;
    for (int i = 0; devices && !found && i < wk_tf.DeviceListCount(devices); i++)
        found = wk_str_ends(wk_str_of(wk_tf.DeviceListName(devices, i, status)), wk_str_of(ending));
    if (devices)
        wk_tf.DeleteDeviceList(devices);
    wk_tf.DeleteStatus(status);
    return found;
}
