/* options.h: what a server is created with. The server keeps a copy of its own. */
#pragma once

#include "base/arena.h"
#include "gpu/gpu.h"
#include "model/types.h"

/* The kinds of setting that may be given many times. */
typedef enum {
    WK_SETTING_REPOSITORY,  /* value */
    WK_SETTING_MODEL_FILE,  /* value */
    WK_SETTING_BACKEND,     /* group is the backend, or "" for all */
    WK_SETTING_HOST_POLICY, /* group is the policy */
    WK_SETTING_METRICS,
    WK_SETTING_STARTUP_MODEL, /* value */
    WK_SETTING_RESOURCE,      /* group is its name, key its device or "-1", value its count */
    WK_SETTING_CACHE,         /* key is its name, value its config */
    WK_SETTING_UNUSED,        /* key names an option that has no effect, and value says why */
    WK_SETTING_NEEDS_GPU,     /* key names an option that has no effect without one */
} wk_setting_kind;

typedef struct {
    wk_setting_kind kind;
    const char *group;
    const char *key;
    const char *value;
} wk_setting;

struct TRITONSERVER_ServerOptions {
    wk_arena arena; /* holds every string */
    const char *server_id;
    const char *backend_folder; /* "" for the one beside the library */
    const char *agent_folder;   /* likewise */
    const char *cache_folder;   /* likewise */
    const char *config_name;    /* "" for config.pbtxt alone */
    TRITONSERVER_ModelControlMode control_mode;
    bool on_demand;              /* the control mode is then explicit */
    uint64_t model_memory_limit; /* on demand; 0 for none */
    bool auto_complete;
    bool exit_on_error;
    bool strict_readiness;
    bool require_gpu;
    bool v1_defaults;
    double min_compute_capability;
    uint64_t pinned_pool_bytes;
    struct {
        uint64_t pool_bytes;
        double load_limit; /* the share of its memory that may be in use after a load */
    } gpus[WK_MAX_GPUS];
    bool namespacing;
    bool limits_rate;
    bool metrics;
    bool cpu_metrics;
    bool gpu_metrics;
    uint64_t metrics_interval_ms;
    unsigned exit_timeout_s;
    unsigned load_thread_count;
    unsigned load_retry_count;
    bool (*start_cancelled)(void *argument); /* or NULL */
    void *start_cancelled_argument;
    wk_setting *settings; /* in the order given */
    uint32_t setting_count;
    uint32_t setting_capacity;
};

WK_NODISCARD wk_error *wk_options_new(wk_options **out);
WK_NODISCARD wk_error *wk_options_copy(const wk_options *options, wk_options **out);

/* Accepts NULL. */
void wk_options_free(wk_options *options);

/* Copies text into one of the options' own members. */
WK_NODISCARD wk_error *wk_options_set_text(wk_options *options, const char **member,
                                           const char *text);

/* Copies the strings; NULL stands for "". A setting of the same kind, group and key is replaced,
 * except that those without a key add up. */
WK_NODISCARD wk_error *wk_options_add(wk_options *options, wk_setting setting);

/* The value, or NULL. */
const char *wk_options_find(const wk_options *options, wk_setting_kind kind, const char *group,
                            const char *key);

/* The first setting of this kind after `previous`, which is NULL to start. NULL at the end. */
const wk_setting *wk_options_next(const wk_options *options, wk_setting_kind kind,
                                  const wk_setting *previous);
