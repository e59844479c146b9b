/* settings_gpu.c: the flags of settings_values.h that concern GPUs. */
#include "cli/settings_values.h"

#include "config/number.h"

#include <limits.h>

/* Reads GPU:REST. */
static bool read_gpu(const wk_flag_value *value, int *gpu, wk_str *rest)
{
    uint64_t number = 0;
    *rest = wk_str_of(value->text);
    bool is_valid = wk_str_to_u64(wk_str_cut(rest, ':'), &number) && number <= INT_MAX;
    *gpu = (int)number;
    return is_valid;
}

wk_error *wk_apply_pinned_pool(TRITONSERVER_ServerOptions *options, const wk_flag_value *value)
{
    return wk_api(
        TRITONSERVER_ServerOptionsSetPinnedMemoryPoolByteSize(options, (uint64_t)value->number));
}

wk_error *wk_apply_cuda_pool(TRITONSERVER_ServerOptions *options, const wk_flag_value *value)
{
    int gpu;
    wk_str rest;
    uint64_t size;
    if (!read_gpu(value, &gpu, &rest) || !wk_str_to_u64(rest, &size))
        return wk_malformed_value(WK_CUDA_POOL_FORM, value);
    return wk_api(TRITONSERVER_ServerOptionsSetCudaMemoryPoolByteSize(options, gpu, size));
}

wk_error *wk_apply_gpu_limit(TRITONSERVER_ServerOptions *options, const wk_flag_value *value)
{
    int gpu;
    wk_str rest;
    double share;
    if (!read_gpu(value, &gpu, &rest) || !wk_number_read_real(rest.len ? rest.ptr : "none", &share))
        return wk_malformed_value(WK_GPU_LIMIT_FORM, value);
    return wk_api(TRITONSERVER_ServerOptionsSetModelLoadDeviceLimit(
        options, TRITONSERVER_INSTANCEGROUPKIND_GPU, gpu, share));
}

wk_error *wk_apply_min_capability(TRITONSERVER_ServerOptions *options, const wk_flag_value *value)
{
    double least;
    if (!wk_number_read_real(value->text, &least))
        return wk_malformed_value("a number such as 7.5", value);
    return wk_api(TRITONSERVER_ServerOptionsSetMinSupportedComputeCapability(options, least));
}
