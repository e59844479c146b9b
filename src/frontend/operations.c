/* operations.c: see operations.h. */
#include "frontend/operations.h"

#include "frontend/log_settings.h"
#include "frontend/model_control.h"
#include "frontend/status.h"
#include "frontend/upload.h"

/* What an operation is given: its query in the form that the C API takes, and the rest. */
typedef struct {
    TRITONSERVER_Server *server;
    const char *model;
    int64_t version;
    const wk_frontend *frontend;
    const wk_arguments *arguments; /* NULL for a check that is only tried */
    bool *must_wait;               /* NULL unless it is */
    wk_arena *arena;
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

/* The same for a message with a row for each model, in this member. */
static wk_error *add_rows(const target *t, TRITONSERVER_Error *made, TRITONSERVER_Message **message,
                          const char *member, wk_buf *out)
{
    if (!wk_scope_is_limited(t->arguments->scope))
        return add_message(made, message, out);
    wk_buf all = {0};
    wk_error *err = add_message(made, message, &all);
    if (!err)
        err = wk_scope_filter_rows(t->arguments->scope, wk_buf_str(&all), member, out);
    wk_buf_fini(&all);
    return err;
}

static wk_error *server_live(const target *t, wk_buf *out)
{
    bool is_live = false;
    WK_TRY(wk_api(TRITONSERVER_ServerIsLive(t->server, &is_live)));
    if (!is_live)
        wk_buf_add_text(out, "Server not live");
    return NULL;
}

static wk_error *check_ready(const target *t, const char *model, const char *denial, wk_buf *out)
{
    WHELK_Readiness readiness;
    TRITONSERVER_Error *reason = NULL;
    WK_TRY(wk_api(
        WHELK_ServerReadiness(t->server, model, t->version, !t->must_wait, &readiness, &reason)));
    if (t->must_wait)
        *t->must_wait = readiness == WHELK_MUST_WAIT;
    if (readiness == WHELK_NOT_READY)
        wk_buf_add_text(out, denial);
    if (reason)
        wk_buf_addf(out, ": %s", TRITONSERVER_ErrorMessage(reason));
    wk_api_ignore(reason);
    return NULL;
}

static wk_error *server_ready(const target *t, wk_buf *out)
{
    return check_ready(t, NULL, "Server not ready", out);
}

static wk_error *model_ready(const target *t, wk_buf *out)
{
    return check_ready(t, t->model, "Model version not ready", out);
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
    return add_rows(t,
                    TRITONSERVER_ServerModelStatistics(t->server, t->model, t->version, &message),
                    &message, "model_stats", out);
}

static wk_error *request_statistics(const target *t, wk_buf *out)
{
    TRITONSERVER_Message *message = NULL;
    return add_message(WHELK_ServerRequestStatistics(t->server, t->model, t->version, &message),
                       &message, out);
}

static wk_error *repository_index(const target *t, wk_buf *out)
{
    uint32_t flags = t->arguments->ready_only ? TRITONSERVER_INDEX_FLAG_READY : 0;
    TRITONSERVER_Message *message = NULL;
    return add_rows(t, TRITONSERVER_ServerModelIndex(t->server, flags, &message), &message, NULL,
                    out);
}

static wk_error *model_load(const target *t, wk_buf *out)
{
    (void)out;
    const wk_arguments *a = t->arguments;
    if (wk_scope_is_limited(a->scope) && (a->config.ptr || a->upload_count))
        return wk_errorf(WK_FORBIDDEN, "an API key that is limited to some models may send no "
                                       "config or files, since those could call any other");
    if (t->frontend->refuses_uploads)
        WK_TRY(wk_upload_refuse(t->server, t->model, a, t->arena));
    return wk_control_load(t->server, t->model, a, t->arena);
}

static wk_error *model_unload(const target *t, wk_buf *out)
{
    (void)out;
    if (wk_scope_is_limited(t->arguments->scope) && t->arguments->unload_dependents)
        return wk_errorf(WK_FORBIDDEN,
                         "an API key that is limited to some models may not unload dependents");
    return wk_control_unload(t->server, t->model, t->arguments);
}

static wk_error *server_status(const target *t, wk_buf *out)
{
    TRITONSERVER_Message *message = NULL;
    return add_rows(t, WHELK_ServerStatus(t->server, &message), &message, "models", out);
}

static wk_error *server_activity(const target *t, wk_buf *out)
{
    TRITONSERVER_Message *message = NULL;
    return add_rows(t, WHELK_ServerActivity(t->server, &message), &message, "models", out);
}

static wk_error *shared_memory_status(const target *t, wk_buf *out)
{
    return wk_shm_status(t->frontend->shm, WK_SHM_SYSTEM, t->arguments->query.place, out);
}

static wk_error *shared_memory_register(const target *t, wk_buf *out)
{
    (void)out;
    const wk_arguments *a = t->arguments;
    return wk_shm_register(t->frontend->shm, a->query.place, a->key, a->offset, a->byte_size);
}

static wk_error *shared_memory_unregister(const target *t, wk_buf *out)
{
    (void)out;
    wk_shm_unregister(t->frontend->shm, WK_SHM_SYSTEM, t->arguments->query.place);
    return NULL;
}

static wk_error *cuda_memory_status(const target *t, wk_buf *out)
{
    return wk_shm_status(t->frontend->shm, WK_SHM_CUDA, t->arguments->query.place, out);
}

static wk_error *cuda_memory_register(const target *t, wk_buf *out)
{
    (void)out;
    const wk_arguments *a = t->arguments;
    return wk_shm_register_cuda(t->frontend->shm, a->query.place, a->raw_handle, a->device_id,
                                a->byte_size);
}

static wk_error *cuda_memory_unregister(const target *t, wk_buf *out)
{
    (void)out;
    wk_shm_unregister(t->frontend->shm, WK_SHM_CUDA, t->arguments->query.place);
    return NULL;
}

static wk_error *trace_settings(const target *t, wk_buf *out)
{
    if (!t->frontend->tracer)
        return wk_errorf(WK_UNAVAILABLE, "the server does not support tracing");
    WHELK_Readiness readiness = WHELK_READY;
    if (*t->model)
        WK_TRY(wk_api(
            WHELK_ServerReadiness(t->server, t->model, t->version, false, &readiness, NULL)));
    if (readiness == WHELK_NOT_READY)
        return wk_errorf(WK_INVALID_ARG, "Request for unknown model : %.*s",
                         WK_STR_ARG(t->arguments->query.model));
    return wk_tracer_settings(t->frontend->tracer, wk_str_of(t->model), t->arguments->trace_changes,
                              out);
}

static wk_error *log_settings(const target *t, wk_buf *out)
{
    WK_TRY(wk_log_settings_change(t->arguments->log_changes, t->arguments->log_change_count));
    TRITONSERVER_Message *message = NULL;
    return add_message(WHELK_LogSettings(&message), &message, out);
}

static wk_error *metrics(const target *t, wk_buf *out)
{
    TRITONSERVER_Metrics *snapshot = NULL;
    WK_TRY(wk_api(TRITONSERVER_ServerMetrics(t->server, &snapshot)));
    wk_str text;
    wk_error *err = wk_api(TRITONSERVER_MetricsFormatted(snapshot, TRITONSERVER_METRIC_PROMETHEUS,
                                                         &text.ptr, &text.len));
    if (!err && wk_scope_is_limited(t->arguments->scope))
        wk_scope_filter_metrics(t->arguments->scope, text, out);
    else if (!err)
        wk_buf_add_str(out, text);
    wk_api_ignore(TRITONSERVER_MetricsDelete(snapshot));
    return err;
}

/* Where an operation runs. */
typedef enum {
    ON_LOOP,
    ON_LOADER, /* in turn with the others for its model */
    ON_CLERK,  /* in turn with the others of its group, so that a stuck one takes one thread */
    ON_PROBER, /* it waits for backends, which may answer many askers at once */
} venue;

#define NO_GROUP WK_API_COUNT /* so it cannot be restricted */

static const struct {
    wk_api_group group;
    venue venue;
    const char *new_work; /* what it is, if a draining server refuses it */
    wk_error *(*run)(const target *t, wk_buf *out);
} operations[WK_OP_COUNT] = {
    [WK_OP_SERVER_LIVE] = {.group = WK_API_HEALTH, .run = server_live},
    [WK_OP_SERVER_READY] = {WK_API_HEALTH, ON_PROBER, .run = server_ready},
    [WK_OP_MODEL_READY] = {WK_API_HEALTH, ON_PROBER, .run = model_ready},
    [WK_OP_SERVER_METADATA] = {.group = WK_API_METADATA, .run = server_metadata},
    [WK_OP_MODEL_METADATA] = {.group = WK_API_METADATA, .run = model_metadata},
    [WK_OP_MODEL_CONFIG] = {.group = WK_API_MODEL_CONFIG, .run = model_config},
    [WK_OP_MODEL_STATISTICS] = {.group = WK_API_STATISTICS, .run = model_statistics},
    [WK_OP_REQUEST_STATISTICS] = {.group = WK_API_STATISTICS, .run = request_statistics},
    [WK_OP_REPOSITORY_INDEX] = {WK_API_MODEL_REPOSITORY, ON_CLERK, .run = repository_index},
    [WK_OP_MODEL_LOAD] = {WK_API_MODEL_REPOSITORY, ON_LOADER, "load", .run = model_load},
    [WK_OP_MODEL_UNLOAD] = {WK_API_MODEL_REPOSITORY, ON_LOADER, "unload", .run = model_unload},
    [WK_OP_SERVER_STATUS] = {WK_API_MODEL_REPOSITORY, ON_PROBER, .run = server_status},
    [WK_OP_SERVER_ACTIVITY] = {WK_API_STATISTICS, ON_CLERK, .run = server_activity},
    [WK_OP_CONSOLE] = {.group = NO_GROUP},
    [WK_OP_V1_STATUS] = {.group = WK_API_MODEL_CONFIG, .venue = ON_CLERK},
    [WK_OP_INFER] = {.group = WK_API_INFERENCE, .new_work = "inference"},
    [WK_OP_GENERATE] = {.group = WK_API_INFERENCE, .new_work = "inference"},
    [WK_OP_GENERATE_STREAM] = {.group = WK_API_INFERENCE, .new_work = "inference"},
    [WK_OP_SHARED_MEMORY_STATUS] = {WK_API_SHARED_MEMORY, ON_CLERK, .run = shared_memory_status},
    [WK_OP_SHARED_MEMORY_REGISTER] = {WK_API_SHARED_MEMORY, ON_CLERK,
                                      .run = shared_memory_register},
    [WK_OP_SHARED_MEMORY_UNREGISTER] = {WK_API_SHARED_MEMORY, ON_CLERK,
                                        .run = shared_memory_unregister},
    [WK_OP_CUDA_MEMORY_STATUS] = {WK_API_SHARED_MEMORY, ON_CLERK, .run = cuda_memory_status},
    [WK_OP_CUDA_MEMORY_REGISTER] = {WK_API_SHARED_MEMORY, ON_CLERK, .run = cuda_memory_register},
    [WK_OP_CUDA_MEMORY_UNREGISTER] = {WK_API_SHARED_MEMORY, ON_CLERK,
                                      .run = cuda_memory_unregister},
    [WK_OP_TRACE_SETTINGS] = {WK_API_TRACE, ON_CLERK, .run = trace_settings},
    [WK_OP_LOG_SETTINGS] = {WK_API_LOGGING, ON_CLERK, .run = log_settings},
    [WK_OP_METRICS] = {.group = WK_API_STATISTICS,
                       .run = metrics}, /* its own port asks for no secret */
};

const wk_restriction *wk_operation_restriction(const wk_restrictions *restrictions,
                                               wk_operation operation)
{
    wk_api_group group = operations[operation].group;
    return restrictions && group != NO_GROUP ? wk_restrictions_find(restrictions, group) : NULL;
}

/* What an operation means for a key that is limited to some models. */
typedef enum {
    OF_SERVER,    /* refused, since it bears on every model */
    OF_NO_MODEL,  /* allowed */
    OF_ONE_MODEL, /* it must name one of them */
    OF_MODELS,    /* the same; or it names none, and the answer has only those */
} reach;

#define ANY_ROLE (WK_ROLE_INFER | WK_ROLE_READ | WK_ROLE_MANAGE)

/* What each operation asks of an API key. One that has no row is refused to all. */
static const struct {
    unsigned roles; /* any one of these */
    reach reach;
    bool is_open;
} rules[WK_OP_COUNT] = {
    [WK_OP_SERVER_LIVE] = {.is_open = true},
    [WK_OP_SERVER_READY] = {.is_open = true},
    [WK_OP_MODEL_READY] = {ANY_ROLE, .reach = OF_ONE_MODEL},
    [WK_OP_SERVER_METADATA] = {ANY_ROLE, .reach = OF_NO_MODEL},
    [WK_OP_MODEL_METADATA] = {ANY_ROLE, .reach = OF_ONE_MODEL},
    [WK_OP_MODEL_CONFIG] = {ANY_ROLE, .reach = OF_ONE_MODEL},
    [WK_OP_MODEL_STATISTICS] = {WK_ROLE_READ, .reach = OF_MODELS},
    [WK_OP_REQUEST_STATISTICS] = {WK_ROLE_READ, .reach = OF_ONE_MODEL},
    [WK_OP_REPOSITORY_INDEX] = {WK_ROLE_READ, .reach = OF_MODELS},
    [WK_OP_MODEL_LOAD] = {WK_ROLE_MANAGE, .reach = OF_ONE_MODEL},
    [WK_OP_MODEL_UNLOAD] = {WK_ROLE_MANAGE, .reach = OF_ONE_MODEL},
    [WK_OP_SERVER_STATUS] = {WK_ROLE_READ, .reach = OF_MODELS},
    [WK_OP_SERVER_ACTIVITY] = {WK_ROLE_READ, .reach = OF_MODELS},
    [WK_OP_CONSOLE] = {.is_open = true},
    [WK_OP_V1_STATUS] = {ANY_ROLE, .reach = OF_MODELS},
    [WK_OP_INFER] = {WK_ROLE_INFER, .reach = OF_ONE_MODEL},
    [WK_OP_GENERATE] = {WK_ROLE_INFER, .reach = OF_ONE_MODEL},
    [WK_OP_GENERATE_STREAM] = {WK_ROLE_INFER, .reach = OF_ONE_MODEL},
    [WK_OP_SHARED_MEMORY_STATUS] = {WK_ROLE_READ, .reach = OF_SERVER},
    [WK_OP_SHARED_MEMORY_REGISTER] = {WK_ROLE_MANAGE, .reach = OF_SERVER},
    [WK_OP_SHARED_MEMORY_UNREGISTER] = {WK_ROLE_MANAGE, .reach = OF_SERVER},
    [WK_OP_CUDA_MEMORY_STATUS] = {WK_ROLE_READ, .reach = OF_SERVER},
    [WK_OP_CUDA_MEMORY_REGISTER] = {WK_ROLE_MANAGE, .reach = OF_SERVER},
    [WK_OP_CUDA_MEMORY_UNREGISTER] = {WK_ROLE_MANAGE, .reach = OF_SERVER},
    [WK_OP_TRACE_SETTINGS] = {WK_ROLE_READ, .reach = OF_ONE_MODEL},
    [WK_OP_LOG_SETTINGS] = {WK_ROLE_READ, .reach = OF_SERVER},
    [WK_OP_METRICS] = {WK_ROLE_READ, .reach = OF_MODELS},
};

/* The answer is the same whether or not the model exists. */
static wk_error *check_reach(reach kind, wk_scope scope, const wk_str *model)
{
    if (!wk_scope_is_limited(scope) || kind == OF_NO_MODEL)
        return NULL;
    if (kind == OF_SERVER || (kind == OF_ONE_MODEL && model && !model->len))
        return wk_errorf(WK_FORBIDDEN, "the API key is limited to some models, and this request "
                                       "is not for one of them");
    if (!model || !model->len || wk_scope_has(scope, *model))
        return NULL;
    return wk_errorf(WK_FORBIDDEN, "the API key is not for the model '%.*s'", WK_STR_ARG(*model));
}

wk_error *wk_operation_permit(const wk_frontend *frontend, wk_operation operation, wk_claim claim,
                              wk_scope *scope)
{
    if (scope)
        *scope = (wk_scope){0};
    if (!frontend->keys || rules[operation].is_open)
        return NULL;
    const wk_grant *grant;
    WK_TRY(wk_keys_find(frontend->keys, claim.authorization, &grant));
    unsigned roles = claim.changes ? WK_ROLE_MANAGE : rules[operation].roles;
    if (!(grant->roles & roles))
        return wk_errorf(WK_FORBIDDEN, "this request needs an API key with the role '%s'",
                         roles & WK_ROLE_INFER  ? "infer"
                         : roles & WK_ROLE_READ ? "read"
                                                : "manage");
    if (scope)
        *scope = grant->scope;
    return check_reach(rules[operation].reach, grant->scope, claim.model);
}

bool wk_operation_is_open(wk_operation operation)
{
    return rules[operation].is_open;
}

wk_error *wk_operation_admit(const wk_frontend *frontend, wk_operation operation)
{
    const char *work = operations[operation].new_work;
    if (!work || !wk_frontend_is_draining(frontend))
        return NULL;
    if (operations[operation].group == WK_API_INFERENCE &&
        WHELK_ServerLiveSequences(frontend->server))
        return NULL;
    return wk_errorf(WK_UNAVAILABLE, "Server not ready: it is shutting down and takes no new %s",
                     work);
}

wk_workers *wk_operation_workers(const wk_frontend *frontend, wk_operation operation,
                                 const wk_query *query, wk_job *job)
{
    switch (operations[operation].venue) {
    case ON_LOADER:
        job->key = query->model;
        job->is_long = operation == WK_OP_MODEL_LOAD;
        return frontend->loaders;
    case ON_CLERK:
        if (operation == WK_OP_V1_STATUS) /* it reads the index, and so waits as that does */
            operation = WK_OP_REPOSITORY_INDEX;
        job->key = wk_str_of(wk_api_group_name(operations[operation].group));
        return frontend->clerks;
    case ON_PROBER:
        return frontend->probers;
    default:
        return NULL;
    }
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

static wk_error *run(wk_operation operation, const wk_query *query, target t, wk_buf *out)
{
    if (!operations[operation].run)
        return NULL;
    WK_TRY(wk_version_parse(query->version, &t.version));
    wk_arena arena = {0};
    t.server = t.frontend->server;
    t.arena = &arena;
    wk_error *err = wk_argument_text(&arena, "model name", query->model, &t.model);
    if (!err)
        err = operations[operation].run(&t, out);
    wk_arena_fini(&arena);
    return !err && out->failed ? wk_error_no_memory() : err;
}

bool wk_operation_is_check(wk_operation operation)
{
    return operations[operation].group == WK_API_HEALTH;
}

wk_error *wk_operation_try_check(const wk_frontend *frontend, wk_operation operation,
                                 const wk_query *query, wk_buf *out, bool *must_wait)
{
    *must_wait = false;
    return run(operation, query, (target){.frontend = frontend, .must_wait = must_wait}, out);
}

wk_error *wk_operation_run(const wk_frontend *frontend, wk_operation operation,
                           const wk_arguments *arguments, wk_buf *out)
{
    return run(operation, &arguments->query, (target){.frontend = frontend, .arguments = arguments},
               out);
}
