/* settings_values.h: the flags whose values need more than a setter of the library. */
#pragma once

#include "cli/settings.h"

#define WK_BACKEND_CONFIG_FORM "[BACKEND,]KEY=VALUE"
#define WK_HOST_POLICY_FORM "NAME,KEY=VALUE"
#define WK_METRICS_CONFIG_FORM "KEY=VALUE"
#define WK_RESOURCE_FORM "NAME:COUNT[:DEVICE]"
#define WK_CACHE_CONFIG_FORM "CACHE,KEY=VALUE"
#define WK_CUDA_POOL_FORM "GPU:BYTES"
#define WK_GPU_LIMIT_FORM "GPU:SHARE"
#define WK_TRACE_CONFIG_FORM "[MODE,]KEY=VALUE"

static inline wk_error *wk_malformed_value(const char *form, const wk_flag_value *value)
{
    return wk_errorf(WK_INVALID_ARG, "expected %s, got '%s'", form, value->text);
}

/* For the library's options. */
typedef wk_error *wk_option_applier(TRITONSERVER_ServerOptions *options,
                                    const wk_flag_value *value);

wk_option_applier wk_apply_backend_config;
wk_option_applier wk_apply_image_pixels;
wk_option_applier wk_apply_host_policy;
wk_option_applier wk_apply_metrics_config;
wk_option_applier wk_apply_rate_resource;
wk_option_applier wk_apply_rate_limit;
wk_option_applier wk_apply_log_format;
wk_option_applier wk_apply_log_verbose;
wk_option_applier wk_apply_metrics_interval;
wk_option_applier wk_apply_pattern;
wk_option_applier wk_apply_cache_config;
wk_option_applier wk_apply_cache_size;
wk_option_applier wk_apply_soft_placement;
wk_option_applier wk_apply_gpu_fraction;
wk_option_applier wk_apply_pinned_pool;
wk_option_applier wk_apply_cuda_pool;
wk_option_applier wk_apply_gpu_limit;
wk_option_applier wk_apply_min_capability;

/* For the program's own settings. */
typedef wk_error *wk_setting_taker(wk_settings *settings, const wk_flag_value *value);

wk_setting_taker wk_take_control_mode;
wk_setting_taker wk_take_poll_secs;
wk_setting_taker wk_take_http_restriction;
wk_setting_taker wk_take_grpc_restriction;
wk_setting_taker wk_take_trace_config;
wk_setting_taker wk_take_trace_file;
wk_setting_taker wk_take_trace_level;
wk_setting_taker wk_take_trace_rate;
wk_setting_taker wk_take_trace_count;
wk_setting_taker wk_take_trace_log_frequency;
WK_NODISCARD wk_error *wk_take_model_memory_limit(wk_settings *settings,
                                                  const wk_flag_value *value);
