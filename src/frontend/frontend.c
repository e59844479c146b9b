/* frontend.c: see frontend.h. */
#include "frontend/frontend.h"

#include "frontend/allocator.h"
#include "frontend/status.h"
#include "frontend/v1/service.h"

static const wk_workers_limits loader_limits = {.threads = 36, .long_jobs = 32, .jobs = 1024};
static const wk_workers_limits prober_limits = {.threads = 64, .long_jobs = 64, .jobs = 1024};
static const wk_workers_limits clerk_limits = {.threads = 4, .long_jobs = 4, .jobs = 1024};

static wk_error *set_up(wk_frontend *frontend, const wk_frontend_config *config)
{
    WK_TRY(
        wk_error_wrap(wk_forward_new(config->http_header_forward_pattern, &frontend->http_forward),
                      "--http-header-forward-pattern"));
    WK_TRY(
        wk_error_wrap(wk_forward_new(config->grpc_header_forward_pattern, &frontend->grpc_forward),
                      "--grpc-header-forward-pattern"));
    if (config->keys) {
        wk_forward_withhold_keys(frontend->http_forward);
        wk_forward_withhold_keys(frontend->grpc_forward);
    }
    WK_TRY(wk_shm_new(config->allow_client_shm, &frontend->shm));
    WK_TRY(wk_v1_service_new(frontend->server, &frontend->v1));
    WK_TRY(wk_workers_new("whelk-control", loader_limits, &frontend->loaders));
    WK_TRY(wk_workers_new("whelk-probe", prober_limits, &frontend->probers));
    WK_TRY(wk_workers_new("whelk-clerk", clerk_limits, &frontend->clerks));
    return wk_allocator_new(&frontend->allocator);
}

wk_error *wk_frontend_new(TRITONSERVER_Server *server, const wk_frontend_config *config,
                          wk_frontend **out)
{
    *out = NULL;
    wk_frontend *frontend = wk_zalloc(sizeof *frontend);
    if (!frontend)
        return wk_error_no_memory();
    frontend->server = server;
    frontend->loads_on_demand = config->loads_on_demand;
    frontend->http_restrictions = config->http_restrictions;
    frontend->grpc_restrictions = config->grpc_restrictions;
    frontend->keys = config->keys;
    frontend->refuses_uploads = config->refuses_uploads;
    frontend->has_console = config->has_console;
    frontend->tracer = config->tracer;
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

void wk_frontend_stop(wk_frontend *frontend)
{
    wk_workers_stop(frontend->loaders);
    wk_workers_stop(frontend->probers);
    wk_workers_stop(frontend->clerks);
}

void wk_frontend_free(wk_frontend *frontend)
{
    if (!frontend)
        return;
    wk_workers_free(frontend->loaders);
    wk_workers_free(frontend->probers);
    wk_workers_free(frontend->clerks);
    if (frontend->allocator)
        wk_api_ignore(TRITONSERVER_ResponseAllocatorDelete(frontend->allocator));
    wk_v1_service_free(frontend->v1);
    wk_shm_free(frontend->shm);
    wk_forward_free(frontend->http_forward);
    wk_forward_free(frontend->grpc_forward);
    free(frontend);
}
