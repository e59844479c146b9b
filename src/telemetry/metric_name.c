/* metric_name.c: see metric_name.h. */
#include "telemetry/metric_name.h"

#include "base/str.h"

#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* Every family that the server writes under some setting, or that dashboards expect of it. */
static const char *const built_in[] = {
    "nv_cache_hit_duration_per_model",
    "nv_cache_hit_summary_per_model",
    "nv_cache_insertion_duration",
    "nv_cache_lookup_duration",
    "nv_cache_miss_duration_per_model",
    "nv_cache_miss_summary_per_model",
    "nv_cache_num_entries",
    "nv_cache_num_evictions",
    "nv_cache_num_hits",
    "nv_cache_num_hits_per_model",
    "nv_cache_num_lookups",
    "nv_cache_num_misses",
    "nv_cache_num_misses_per_model",
    "nv_cache_util",
    "nv_cpu_memory_total_bytes",
    "nv_cpu_memory_used_bytes",
    "nv_cpu_utilization",
    "nv_energy_consumption",
    "nv_gpu_memory_total_bytes",
    "nv_gpu_memory_used_bytes",
    "nv_gpu_power_limit",
    "nv_gpu_power_usage",
    "nv_gpu_utilization",
    "nv_inference_compute_infer_duration_us",
    "nv_inference_compute_infer_summary_us",
    "nv_inference_compute_input_duration_us",
    "nv_inference_compute_input_summary_us",
    "nv_inference_compute_output_duration_us",
    "nv_inference_compute_output_summary_us",
    "nv_inference_count",
    "nv_inference_exec_count",
    "nv_inference_first_response_histogram_ms",
    "nv_inference_pending_request_count",
    "nv_inference_queue_duration_us",
    "nv_inference_queue_summary_us",
    "nv_inference_request_duration_us",
    "nv_inference_request_failure",
    "nv_inference_request_success",
    "nv_inference_request_summary_us",
    "nv_model_load_duration_secs",
    "nv_pinned_memory_pool_total_bytes",
    "nv_pinned_memory_pool_used_bytes",
    "whelk_model_demand_loads_total",
    "whelk_model_evictions_total",
    "whelk_model_gpu_fallback",
    "whelk_model_memory_bytes",
    "whelk_model_memory_limit_bytes",
    "whelk_queue_duration_seconds",
    "whelk_request_duration_seconds",
};

static _Thread_local bool lends_to_cache;

void wk_metric_names_lend_to_cache(bool lends)
{
    lends_to_cache = lends;
}

static bool is_lent(const char *family)
{
    return lends_to_cache && wk_str_starts(wk_str_of(family), WK_STR("nv_cache_")) &&
           !wk_str_ends(wk_str_of(family), WK_STR("_per_model"));
}

static bool is_well_formed(const char *name, const char *allowed)
{
    return *name && !(*name >= '0' && *name <= '9') &&
           !wk_str_starts(wk_str_of(name), WK_STR("__")) && name[strspn(name, allowed)] == '\0';
}

bool wk_metric_name_is_part_of(const char *name, const char *family)
{
    size_t length = strlen(family);
    if (strncmp(name, family, length) != 0)
        return false;
    const char *suffix = name + length;
    return !strcmp(suffix, "_count") || !strcmp(suffix, "_sum") || !strcmp(suffix, "_bucket");
}

wk_error *wk_metric_name_check(const char *name, bool is_histogram)
{
    if (!is_well_formed(name, WORD ":"))
        return wk_errorf(WK_INVALID_ARG,
                         "Invalid metric name '%.*s': use letters, digits, '_' and ':', and start "
                         "with neither a digit nor '__'",
                         WK_STR_ARG(wk_str_of(name)));
    for (size_t i = 0; i < WK_COUNT_OF(built_in); i++)
        if ((!strcmp(name, built_in[i]) && !is_lent(name)) ||
            wk_metric_name_is_part_of(name, built_in[i]) ||
            (is_histogram && wk_metric_name_is_part_of(built_in[i], name)))
            return wk_errorf(WK_INVALID_ARG,
                             "metric name '%s' clashes with the server's own '%s': choose another",
                             name, built_in[i]);
    return NULL;
}

wk_error *wk_label_name_check(const char *name, bool of_histogram)
{
    if (!is_well_formed(name, WORD))
        return wk_errorf(WK_INVALID_ARG,
                         "Invalid label name '%.*s': use letters, digits and '_', and start with "
                         "neither a digit nor '__'",
                         WK_STR_ARG(wk_str_of(name)));
    if (of_histogram && !strcmp(name, "le"))
        return wk_errorf(WK_INVALID_ARG, "Invalid label name 'le': it names a histogram's buckets");
    return NULL;
}
