/* frontend.c: see frontend.h. The response allocator runs on the models' threads and knows nothing
 * of calls: every output is a body, which a response owns until it is deleted. */
#include "frontend/frontend.h"

#include "frontend/status.h"
#include "net/body.h"

static TRITONSERVER_Error *allocate_output(TRITONSERVER_ResponseAllocator *allocator,
                                           const char *name, size_t size,
                                           TRITONSERVER_MemoryType preferred, int64_t preferred_id,
                                           void *context, void **buffer, void **buffer_context,
                                           TRITONSERVER_MemoryType *type, int64_t *type_id)
{
    (void)allocator, (void)preferred, (void)preferred_id, (void)context;
    *buffer = size ? wk_body_new(size) : NULL;
    *buffer_context = NULL;
    *type = TRITONSERVER_MEMORY_CPU;
    *type_id = 0;
    if (*buffer || !size)
        return NULL;

    wk_error *err =
        wk_errorf(WK_UNAVAILABLE, "out of memory for the %zu bytes of output '%s'", size, name);
    TRITONSERVER_Error *api_error =
        TRITONSERVER_ErrorNew(TRITONSERVER_ERROR_UNAVAILABLE, err->message);
    wk_error_free(err);
    return api_error;
}

static TRITONSERVER_Error *release_output(TRITONSERVER_ResponseAllocator *allocator, void *buffer,
                                          void *buffer_context, size_t size,
                                          TRITONSERVER_MemoryType type, int64_t type_id)
{
    (void)allocator, (void)buffer_context, (void)size, (void)type, (void)type_id;
    wk_body_free(buffer);
    return NULL;
}

static TRITONSERVER_Error *query_output(TRITONSERVER_ResponseAllocator *allocator, void *context,
                                        const char *name, size_t *size,
                                        TRITONSERVER_MemoryType *type, int64_t *type_id)
{
    (void)allocator, (void)context, (void)name, (void)size;
    *type = TRITONSERVER_MEMORY_CPU;
    *type_id = 0;
    return NULL;
}

static wk_error *set_up(wk_frontend *frontend, const wk_frontend_config *config)
{
    WK_TRY(
        wk_error_wrap(wk_forward_new(config->http_header_forward_pattern, &frontend->http_forward),
                      "--http-header-forward-pattern"));
    WK_TRY(
        wk_error_wrap(wk_forward_new(config->grpc_header_forward_pattern, &frontend->grpc_forward),
                      "--grpc-header-forward-pattern"));
    WK_TRY(wk_api(TRITONSERVER_ResponseAllocatorNew(&frontend->allocator, allocate_output,
                                                    release_output, NULL)));
    return wk_api(
        TRITONSERVER_ResponseAllocatorSetQueryFunction(frontend->allocator, query_output));
}

wk_error *wk_frontend_new(TRITONSERVER_Server *server, const wk_frontend_config *config,
                          wk_frontend **out)
{
    *out = NULL;
    wk_frontend *frontend = wk_zalloc(sizeof *frontend);
    if (!frontend)
        return wk_error_no_memory();
    frontend->server = server;
    frontend->http_max_input_size =
        config->http_max_input_size ? config->http_max_input_size : WK_DEFAULT_MAX_INPUT_SIZE;

    wk_error *err = set_up(frontend, config);
    if (err)
        wk_frontend_free(frontend);
    else
        *out = frontend;
    return err;
}

void wk_frontend_drain(wk_frontend *frontend)
{
    wk_api_ignore(WHELK_ServerSetDraining(frontend->server));
    atomic_store_explicit(&frontend->draining, true, memory_order_relaxed);
}

void wk_frontend_free(wk_frontend *frontend)
{
    if (!frontend)
        return;
    if (frontend->allocator)
        wk_api_ignore(TRITONSERVER_ResponseAllocatorDelete(frontend->allocator));
    wk_forward_free(frontend->http_forward);
    wk_forward_free(frontend->grpc_forward);
    free(frontend);
}
