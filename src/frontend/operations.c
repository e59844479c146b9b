/* operations.c: see operations.h. */
#include "frontend/operations.h"

#include "frontend/status.h"

/* A query in the form that the C API takes. */
typedef struct {
    TRITONSERVER_Server *server;
    char *model;
    int64_t version;
    bool ready_only;
} target;

/* Takes the error of the call that made *message, and the message. */
static wk_error *add_message(TRITONSERVER_Error *made, TRITONSERVER_Message **message, wk_buf *out)
{
    WK_TRY(wk_api(made));
    wk_str json;
    wk_error *err = wk_api(TRITONSERVER_MessageSerializeToJson(*message, &json.ptr, &json.len));
    if (!err)
        wk_buf_add_str(out, json);
    wk_api_ignore(TRITONSERVER_MessageDelete(*message));
    return err;
}

static wk_error *server_live(const target *t, bool *out)
{
    return wk_api(TRITONSERVER_ServerIsLive(t->server, out));
}

static wk_error *server_ready(const target *t, bool *out)
{
    return wk_api(TRITONSERVER_ServerIsReady(t->server, out));
}

static wk_error *model_ready(const target *t, bool *out)
{
    return wk_api(TRITONSERVER_ServerModelIsReady(t->server, t->model, t->version, out));
}

static wk_error *server_metadata(const target *t, wk_buf *out)
{
    TRITONSERVER_Message *message = NULL;
    return add_message(TRITONSERVER_ServerMetadata(t->server, &message), &message, out);
}

static wk_error *model_metadata(const target *t, wk_buf *out)
{
    TRITONSERVER_Message *message = NULL;
    return add_message(TRITONSERVER_ServerModelMetadata(t->server, t->model, t->version, &message),
                       &message, out);
}

static wk_error *model_config(const target *t, wk_buf *out)
{
    const uint32_t format_version = 1;
    TRITONSERVER_Message *message = NULL;
    return add_message(
        TRITONSERVER_ServerModelConfig(t->server, t->model, t->version, format_version, &message),
        &message, out);
}

static wk_error *model_statistics(const target *t, wk_buf *out)
{
    TRITONSERVER_Message *message = NULL;
    return add_message(
        TRITONSERVER_ServerModelStatistics(t->server, t->model, t->version, &message), &message,
        out);
}

static wk_error *repository_index(const target *t, wk_buf *out)
{
    uint32_t flags = t->ready_only ? TRITONSERVER_INDEX_FLAG_READY : 0;
    TRITONSERVER_Message *message = NULL;
    return add_message(TRITONSERVER_ServerModelIndex(t->server, flags, &message), &message, out);
}

/* No region can be registered, so there is none to list or to unregister. */
static wk_error *shared_memory_status(const target *t, wk_buf *out)
{
    (void)t;
    wk_buf_add_text(out, "[]");
    return NULL;
}

static wk_error *metrics(const target *t, wk_buf *out)
{
    TRITONSERVER_Metrics *snapshot = NULL;
    WK_TRY(wk_api(TRITONSERVER_ServerMetrics(t->server, &snapshot)));
    wk_str text;
    wk_error *err = wk_api(TRITONSERVER_MetricsFormatted(snapshot, TRITONSERVER_METRIC_PROMETHEUS,
                                                         &text.ptr, &text.len));
    if (!err)
        wk_buf_add_str(out, text);
    wk_api_ignore(TRITONSERVER_MetricsDelete(snapshot));
    return err;
}

static const wk_error no_model_control = {
    .code = WK_UNAVAILABLE,
    .message = "explicit model load / unload is not allowed if polling is enabled, or, as here, "
               "model control is off: this version of whelk loads models only when it starts"};
static const wk_error no_generate = {
    .code = WK_UNSUPPORTED,
    .message = "generate is not supported by this version of whelk; use infer"};
static const wk_error no_shared_memory = {
    .code = WK_UNSUPPORTED,
    .message =
        "shared memory is not supported by this version of whelk; send tensors in the request"};
static const wk_error no_tracing = {.code = WK_UNSUPPORTED,
                                    .message = "tracing is not supported by this version of whelk"};
static const wk_error no_log_settings = {
    .code = WK_UNSUPPORTED,
    .message = "the logging API is not supported by this version of whelk; use the --log-* flags"};

static const struct {
    const wk_error *refusal; /* if whelk does not have the operation */
    bool runs_model;
    wk_error *(*check)(const target *t, bool *out);
    wk_error *(*run)(const target *t, wk_buf *out);
} operations[WK_OP_COUNT] = {
    [WK_OP_SERVER_LIVE] = {.check = server_live},
    [WK_OP_SERVER_READY] = {.check = server_ready},
    [WK_OP_MODEL_READY] = {.check = model_ready},
    [WK_OP_SERVER_METADATA] = {.run = server_metadata},
    [WK_OP_MODEL_METADATA] = {.run = model_metadata},
    [WK_OP_MODEL_CONFIG] = {.run = model_config},
    [WK_OP_MODEL_STATISTICS] = {.run = model_statistics},
    [WK_OP_REPOSITORY_INDEX] = {.run = repository_index},
    [WK_OP_MODEL_LOAD] = {.refusal = &no_model_control},
    [WK_OP_MODEL_UNLOAD] = {.refusal = &no_model_control},
    [WK_OP_INFER] = {.runs_model = true},
    [WK_OP_GENERATE] = {.runs_model = true, .refusal = &no_generate},
    [WK_OP_SHARED_MEMORY_STATUS] = {.run = shared_memory_status},
    [WK_OP_SHARED_MEMORY_REGISTER] = {.refusal = &no_shared_memory},
    [WK_OP_SHARED_MEMORY_UNREGISTER] = {0},
    [WK_OP_TRACE_SETTINGS] = {.refusal = &no_tracing},
    [WK_OP_LOG_SETTINGS] = {.refusal = &no_log_settings},
    [WK_OP_METRICS] = {.run = metrics},
};

wk_error *wk_operation_admit(const wk_frontend *frontend, wk_operation operation)
{
    if (operations[operation].refusal)
        return wk_error_copy(operations[operation].refusal);
    if (operations[operation].runs_model &&
        atomic_load_explicit(&frontend->draining, memory_order_relaxed))
        return wk_errorf(WK_UNAVAILABLE,
                         "Server not ready: it is shutting down and takes no new inference");
    return NULL;
}

wk_error *wk_version_parse(wk_str text, int64_t *out)
{
    *out = WK_ANY_VERSION;
    if (text.len == 0)
        return NULL;
    if (!wk_str_to_i64(text, out))
        return wk_errorf(WK_INVALID_ARG,
                         "failed to get model version from specified version string '%.*s', "
                         "version should be an integral value > 0",
                         WK_STR_ARG(text));
    if (*out < 0)
        return wk_errorf(WK_INVALID_ARG,
                         "invalid model version specified '%.*s' , version should be an integral "
                         "value > 0",
                         WK_STR_ARG(text));
    return NULL;
}

/* On success the caller frees out->model. */
static wk_error *resolve(const wk_frontend *frontend, const wk_query *query, target *out)
{
    *out = (target){.server = frontend->server, .ready_only = query->ready_only};
    WK_TRY(wk_version_parse(query->version, &out->version));
    wk_str model = query->model.len ? query->model : WK_STR("");
    if (memchr(model.ptr, '\0', model.len))
        return wk_errorf(WK_INVALID_ARG, "model name holds a NUL character after '%.*s'",
                         WK_STR_ARG(model));
    out->model = strndup(model.ptr, model.len);
    return out->model ? NULL : wk_error_no_memory();
}

wk_error *wk_operation_check(const wk_frontend *frontend, wk_operation operation,
                             const wk_query *query, bool *out)
{
    *out = false;
    target t;
    WK_TRY(resolve(frontend, query, &t));
    wk_error *err = operations[operation].check(&t, out);
    free(t.model);
    return err;
}

wk_error *wk_operation_run(const wk_frontend *frontend, wk_operation operation,
                           const wk_query *query, wk_buf *out)
{
    if (!operations[operation].run)
        return NULL;
    target t;
    WK_TRY(resolve(frontend, query, &t));
    wk_error *err = operations[operation].run(&t, out);
    free(t.model);
    return !err && out->failed ? wk_error_no_memory() : err;
}
