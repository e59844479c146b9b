/* grpc_frontend.c: the table of methods, and the gate that each call passes. */
#include "frontend/grpc_methods.h"

#include "base/clock.h"
#include "frontend/access.h"
#include "frontend/request_log.h"
#include "frontend/v1/grpc.h"

#include "grpc_service.pb-c.h"

#define PATH(path_) .path = {(path_), sizeof(path_) - 1}
#define METHOD(name, operation_)                                                                   \
    PATH("/inference.GRPCInferenceService/" name), .operation = (operation_)
#define CHECK CONTROL, .reply.write = wk_grpc_write_check
#define CONTROL .open = wk_grpc_control_open
#define REPLY(how) CONTROL, .reply.write = wk_grpc_write_##how
#define JSON(type_) REPLY(by_schema), .reply.type = &inference__##type_##__descriptor

#define SECRET_PREFIX "triton-grpc-protocol-"

/* Searched in order, so inference comes first. */
static const wk_grpc_method methods[] = {
    {METHOD("ModelInfer", WK_OP_INFER), .open = wk_grpc_infer_open},
    {METHOD("ModelStreamInfer", WK_OP_INFER), .open = wk_grpc_stream_open},

    {PATH("/grpc.health.v1.Health/Check"), .operation = WK_OP_SERVER_READY, CONTROL,
     .reply.write = wk_grpc_write_health},
    {METHOD("ServerLive", WK_OP_SERVER_LIVE), CHECK},
    {METHOD("ServerReady", WK_OP_SERVER_READY), CHECK},
    {METHOD("ModelReady", WK_OP_MODEL_READY), CHECK},

    {METHOD("ServerMetadata", WK_OP_SERVER_METADATA), JSON(server_metadata_response)},
    {METHOD("ModelMetadata", WK_OP_MODEL_METADATA), JSON(model_metadata_response)},
    {METHOD("ModelConfig", WK_OP_MODEL_CONFIG), JSON(model_config_response),
     .reply.field = "config"},
    {METHOD("ModelStatistics", WK_OP_MODEL_STATISTICS), JSON(model_statistics_response)},

    {METHOD("RepositoryIndex", WK_OP_REPOSITORY_INDEX), JSON(repository_index_response),
     .reply.field = "models"},
    {METHOD("RepositoryModelLoad", WK_OP_MODEL_LOAD), CONTROL},
    {METHOD("RepositoryModelUnload", WK_OP_MODEL_UNLOAD), CONTROL},

    {METHOD("SystemSharedMemoryStatus", WK_OP_SHARED_MEMORY_STATUS), REPLY(regions)},
    {METHOD("SystemSharedMemoryRegister", WK_OP_SHARED_MEMORY_REGISTER), CONTROL},
    {METHOD("SystemSharedMemoryUnregister", WK_OP_SHARED_MEMORY_UNREGISTER), CONTROL},
    {METHOD("CudaSharedMemoryStatus", WK_OP_CUDA_MEMORY_STATUS), REPLY(regions)},
    {METHOD("CudaSharedMemoryRegister", WK_OP_CUDA_MEMORY_REGISTER), CONTROL},
    {METHOD("CudaSharedMemoryUnregister", WK_OP_CUDA_MEMORY_UNREGISTER), CONTROL},

    {METHOD("TraceSetting", WK_OP_TRACE_SETTINGS), REPLY(trace_settings)},
    {METHOD("LogSettings", WK_OP_LOG_SETTINGS), REPLY(log_settings)},
};

static wk_grpc_status status_of(const wk_error *err)
{
    if (wk_error_is_denial(err))
        return err->code == WK_FORBIDDEN ? WK_GRPC_PERMISSION_DENIED : WK_GRPC_UNAUTHENTICATED;
    return (wk_grpc_status)wk_code_grpc_status(err->code);
}

void wk_grpc_note_failure(wk_visit *visit, const wk_error *err)
{
    wk_visit_set_status(visit, (int)status_of(err));
    wk_visit_note(visit, WK_VISIT_ERROR, wk_str_of(err->message));
}

void wk_grpc_fail(wk_grpc_call *rpc, wk_error *err)
{
    wk_grpc_finish(rpc, status_of(err), wk_str_of(err->message));
    wk_error_free(err);
}

static const wk_grpc_method *find_method(wk_str path)
{
    for (size_t i = 0; i < WK_COUNT_OF(methods); i++) {
        if (wk_str_eq(path, methods[i].path))
            return &methods[i];
    }
    return NULL;
}

/* The first item of the right name counts, so that a call is one guess. */
static wk_error *check_secret(const wk_grpc_call *rpc, const wk_restriction *restriction)
{
    wk_str prefix = WK_STR(SECRET_PREFIX);
    for (const wk_grpc_metadata *item = rpc->metadata; item; item = item->next) {
        wk_str name = item->name;
        if (!wk_str_starts(name, prefix) ||
            !wk_str_eq_nocase((wk_str){name.ptr + prefix.len, name.len - prefix.len},
                              restriction->key))
            continue;
        if (wk_restriction_accepts(restriction, item->value))
            return NULL;
        break;
    }
    return wk_errorf(WK_UNAVAILABLE,
                     "This protocol is restricted, expecting header '" SECRET_PREFIX "%.*s'",
                     WK_STR_ARG(restriction->key));
}

wk_error *wk_grpc_check_secret(const wk_frontend *frontend, const wk_grpc_call *rpc,
                               wk_operation operation)
{
    const wk_restriction *restriction =
        wk_operation_restriction(frontend->grpc_restrictions, operation);
    return restriction ? check_secret(rpc, restriction) : NULL;
}

static wk_error *admit(const wk_frontend *frontend, wk_grpc_call *rpc, wk_operation operation)
{
    WK_TRY(wk_grpc_permit_head(rpc, operation));
    WK_TRY(wk_grpc_check_secret(frontend, rpc, operation));
    return wk_operation_admit(frontend, operation);
}

static void open_call(wk_grpc_call *rpc)
{
    wk_log_request("gRPC", WK_STR(""), rpc->path);
    const wk_grpc_frontend *grpc = rpc->context;
    if (rpc->visit)
        wk_note_key(rpc->visit, grpc->frontend, wk_grpc_claim(rpc));
    const wk_grpc_method *method = find_method(rpc->path);
    if (!method && wk_v1_grpc_open(rpc))
        return;
    if (!method) {
        wk_grpc_fail(rpc, wk_errorf(WK_UNSUPPORTED,
                                    "unknown method '%.*s'; this server has the services "
                                    "inference.GRPCInferenceService and " WK_V1_GRPC_SERVICE
                                    ", and grpc.health.v1.Health/Check",
                                    WK_STR_ARG(rpc->path)));
        return;
    }
    wk_error *err = admit(grpc->frontend, rpc, method->operation);
    if (err) {
        wk_grpc_fail(rpc, err);
        return;
    }
    if (method->operation == WK_OP_INFER)
        rpc->compression_level = (int)grpc->compression;
    method->open(rpc, method);
}

static uint64_t control_delay_ns(void)
{
    static const char variable[] = "TRITONSERVER_SERVER_DELAY_GRPC_RESPONSE_SEC";
    const char *text = getenv(variable);
    uint64_t seconds = 0;
    if (text && *text && !wk_str_to_u64(wk_str_of(text), &seconds)) {
        WK_LIBRARY_LOG(WARN, "%s has no effect: '%s' is not a whole number", variable, text);
        return 0;
    }
    if (seconds)
        WK_LIBRARY_LOG(WARN, "gRPC replies other than inference wait %s s, because %s is set", text,
                       variable);
    return wk_time_after(0, seconds, WK_SECOND);
}

wk_service wk_grpc_frontend_init(wk_grpc_frontend *grpc, const wk_frontend *frontend,
                                 const wk_grpc_settings *settings)
{
    *grpc = (wk_grpc_frontend){.frontend = frontend,
                               .compression = settings->compression,
                               .control_delay_ns = control_delay_ns(),
                               .server = {.open = open_call,
                                          .context = grpc,
                                          .keepalive = settings->keepalive,
                                          .read_timeout_ns = settings->read_timeout_ns}};
    return (wk_service){&wk_grpc_protocol, &grpc->server};
}
