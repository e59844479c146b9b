/* grpc_frontend.c: the table of methods, and the gate that each call passes. */
#include "frontend/grpc_methods.h"

#include "grpc_service.pb-c.h"

#define PATH(path_) .path = {(path_), sizeof(path_) - 1}
#define METHOD(name, operation_)                                                                   \
    PATH("/inference.GRPCInferenceService/" name), .operation = (operation_)
#define ANSWER(how) .open = wk_grpc_control_open, .answer = wk_grpc_answer_##how
#define JSON(type) ANSWER(json), .reply = &inference__##type##__descriptor

/* Searched in order, so inference comes first. */
static const wk_grpc_method methods[] = {
    {METHOD("ModelInfer", WK_OP_INFER), .open = wk_grpc_infer_open},
    {METHOD("ModelStreamInfer", WK_OP_INFER), .open = wk_grpc_stream_open},

    {PATH("/grpc.health.v1.Health/Check"), .operation = WK_OP_SERVER_READY, ANSWER(health)},
    {METHOD("ServerLive", WK_OP_SERVER_LIVE), ANSWER(check)},
    {METHOD("ServerReady", WK_OP_SERVER_READY), ANSWER(check)},
    {METHOD("ModelReady", WK_OP_MODEL_READY), ANSWER(check)},

    {METHOD("ServerMetadata", WK_OP_SERVER_METADATA), JSON(server_metadata_response)},
    {METHOD("ModelMetadata", WK_OP_MODEL_METADATA), JSON(model_metadata_response)},
    {METHOD("ModelConfig", WK_OP_MODEL_CONFIG), JSON(model_config_response),
     .reply_field = "config"},
    {METHOD("ModelStatistics", WK_OP_MODEL_STATISTICS), JSON(model_statistics_response)},

    {METHOD("RepositoryIndex", WK_OP_REPOSITORY_INDEX), JSON(repository_index_response),
     .reply_field = "models"},
    {METHOD("RepositoryModelLoad", WK_OP_MODEL_LOAD)},
    {METHOD("RepositoryModelUnload", WK_OP_MODEL_UNLOAD)},

    {METHOD("SystemSharedMemoryStatus", WK_OP_SHARED_MEMORY_STATUS), ANSWER(nothing)},
    {METHOD("SystemSharedMemoryRegister", WK_OP_SHARED_MEMORY_REGISTER)},
    {METHOD("SystemSharedMemoryUnregister", WK_OP_SHARED_MEMORY_UNREGISTER), ANSWER(nothing)},
    {METHOD("CudaSharedMemoryStatus", WK_OP_SHARED_MEMORY_STATUS), ANSWER(nothing)},
    {METHOD("CudaSharedMemoryRegister", WK_OP_SHARED_MEMORY_REGISTER)},
    {METHOD("CudaSharedMemoryUnregister", WK_OP_SHARED_MEMORY_UNREGISTER), ANSWER(nothing)},

    {METHOD("TraceSetting", WK_OP_TRACE_SETTINGS)},
    {METHOD("LogSettings", WK_OP_LOG_SETTINGS)},
};

void wk_grpc_fail(wk_grpc_call *rpc, wk_error *err)
{
    wk_grpc_finish(rpc, (wk_grpc_status)wk_code_grpc_status(err->code), wk_str_of(err->message));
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

static void open_call(wk_grpc_call *rpc)
{
    const wk_grpc_frontend *grpc = rpc->context;
    const wk_grpc_method *method = find_method(rpc->path);
    if (!method) {
        wk_grpc_fail(rpc,
                     wk_errorf(WK_UNSUPPORTED,
                               "unknown method '%.*s'; this server has the service "
                               "inference.GRPCInferenceService, and grpc.health.v1.Health/Check",
                               WK_STR_ARG(rpc->path)));
        return;
    }
    wk_error *err = wk_operation_admit(grpc->frontend, method->operation);
    if (err) {
        wk_grpc_fail(rpc, err);
        return;
    }
    if (method->operation == WK_OP_INFER)
        rpc->compression_level = (int)grpc->compression;
    method->open(rpc, method);
}

wk_service wk_grpc_frontend_init(wk_grpc_frontend *grpc, const wk_frontend *frontend,
                                 const wk_grpc_settings *settings)
{
    *grpc = (wk_grpc_frontend){.frontend = frontend,
                               .compression = settings->compression,
                               .server = {.open = open_call,
                                          .context = grpc,
                                          .keepalive = settings->keepalive,
                                          .read_timeout_ns = settings->read_timeout_ns}};
    return (wk_service){&wk_grpc_protocol, &grpc->server};
}
