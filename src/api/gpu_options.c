/* gpu_options.c: the server options that concern GPUs. */
#include "api/api.h"

#include "model/options.h"

/* The server warns of it when it starts, if it finds no GPU. */
static TRITONSERVER_Error *needs_gpu(wk_options *options, bool is_set, const char *what)
{
    wk_setting note = {.kind = WK_SETTING_NEEDS_GPU, .key = what};
    return is_set ? wk_error_out(wk_options_add(options, note)) : NULL;
}

static wk_error *check_number(int gpu)
{
    if (gpu >= 0 && gpu < WK_MAX_GPUS)
        return NULL;
    return wk_errorf(WK_INVALID_ARG, "expects device ID >= 0, got %d; the last may be %d", gpu,
                     WK_MAX_GPUS - 1);
}

TRITONSERVER_Error *
TRITONSERVER_ServerOptionsSetModelLoadDeviceLimit(TRITONSERVER_ServerOptions *options,
                                                  TRITONSERVER_InstanceGroupKind kind,
                                                  int device_id, double fraction)
{
    if (kind != TRITONSERVER_INSTANCEGROUPKIND_GPU)
        return API_ERROR(WK_INVALID_ARG, "given device kind is not supported, got: %s",
                         TRITONSERVER_InstanceGroupKindString(kind));
    API_TRY(check_number(device_id));
    if (!(fraction >= 0 && fraction <= 1))
        return API_ERROR(WK_INVALID_ARG, "expects limit fraction to be in range [0.0, 1.0], got %f",
                         fraction);
    options->gpus[device_id].load_limit = fraction;
    return needs_gpu(options, true, "a limit on GPU memory");
}

TRITONSERVER_Error *
TRITONSERVER_ServerOptionsSetPinnedMemoryPoolByteSize(TRITONSERVER_ServerOptions *options,
                                                      uint64_t size)
{
    options->pinned_pool_bytes = size;
    return needs_gpu(options, size > 0, "the pinned memory pool");
}

TRITONSERVER_Error *
TRITONSERVER_ServerOptionsSetCudaMemoryPoolByteSize(TRITONSERVER_ServerOptions *options,
                                                    int gpu_device, uint64_t size)
{
    API_TRY(check_number(gpu_device));
    options->gpus[gpu_device].pool_bytes = size;
    return needs_gpu(options, size > 0, "the CUDA memory pool");
}

TRITONSERVER_Error *TRITONSERVER_ServerOptionsSetCudaVirtualAddressSize(
    TRITONSERVER_ServerOptions *options, int gpu_device, size_t cuda_virtual_address_size)
{
    (void)gpu_device, (void)cuda_virtual_address_size;
    return wk_api_note_unused(options, true, "the CUDA virtual address size",
                              "a sequence's state is kept in the host's memory");
}

TRITONSERVER_Error *
TRITONSERVER_ServerOptionsSetMinSupportedComputeCapability(TRITONSERVER_ServerOptions *options,
                                                           double cc)
{
    options->min_compute_capability = cc > 0 ? WK_MIN(cc, 1000) : 0;
    return needs_gpu(options, cc > 0, "the minimum compute capability");
}

TRITONSERVER_Error *
TRITONSERVER_ServerOptionsSetEnablePeerAccess(TRITONSERVER_ServerOptions *options,
                                              bool enable_peer_access)
{
    return wk_api_note_unused(options, enable_peer_access, "peer access",
                              "the driver chooses the route of a copy between GPUs");
}

TRITONSERVER_Error *TRITONSERVER_ServerOptionsSetGpuMetrics(TRITONSERVER_ServerOptions *options,
                                                            bool gpu_metrics)
{
    options->gpu_metrics = gpu_metrics;
    return needs_gpu(options, gpu_metrics, "asking for GPU metrics");
}

TRITONSERVER_Error *WHELK_ServerOptionsSetRequireGpu(TRITONSERVER_ServerOptions *options,
                                                     bool require)
{
    options->require_gpu = require;
    return NULL;
}
