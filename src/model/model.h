/* model.h: one loaded version of a model. After its load, only its statistics and its instance
 * groups change. The repository, each request and each response hold a reference, so a model that
 * is unloaded lives until its last answer is gone. */
#pragma once

#include "model/port.h"
#include "model/runtime.h"
#include "model/scheduler.h"

/* "false" keeps a model on its own threads, however cheap it is. */
#define WK_INLINE_PARAMETER "whelk.inline"

/* The milliseconds within which a request is answered or refused. */
#define WK_GOAL_PARAMETER "whelk.latency_goal_ms"

/* "true" keeps a model that was loaded on demand from being evicted. */
#define WK_PINNED_PARAMETER "whelk.pinned"

/* The path of a custom batching strategy's library. */
#define WK_STRATEGY_PARAMETER "TRITON_BATCH_STRATEGY_PATH"

/* The Python that a model of a backend with Python workers runs in. */
#define WK_ENVIRONMENT_PARAMETER "EXECUTION_ENV_PATH"

struct TRITONBACKEND_Model {
    WHELK_ModelInfo info;
    wk_ports inputs;
    wk_ports outputs;
    uint32_t required_input_count;
    const char **output_names; /* sorted */
    wk_scheduler *scheduler;

    wk_runtime *runtime;
    wk_arena arena;
    const char *name_space; /* its repository's path with namespacing, or else "" */
    const char *folder;
    const char *version_folder;
    bool is_single_file; /* it is in no repository, and both folders are the one that holds it */
    _Atomic(wk_config *) config; /* see wk_model_regroup; each one lasts as long as the model */
    wk_backend *backend;         /* NULL for an ensemble */
    const char *engine;          /* WHELK_ModelSetEngine, or NULL */
    void *state;                 /* the backend's */
    bool needs_finalize;         /* the backend has seen it */
    bool allows_any_thread;      /* WHELK_ModelAllowAnyThread */
    bool allows_extra_instances; /* WHELK_ModelAllowExtraInstances */
    bool is_count_given;         /* its config says how many instances; only loads touch it */
    bool moves_tensors;          /* WHELK_ModelLetServerMoveTensors */
    const char *why_no_gpu;      /* WHELK_ModelDeclineGpus, or NULL */
    wk_config *unplaced;         /* before its groups were filled in; NULL if it could use no GPU */
    pthread_mutex_t *gpu_locks;  /* one for each GPU if its backend is DEVICE_BLOCKING, or NULL */
    atomic_bool calls_server;    /* WHELK_ModelCallsServer */
    atomic_bool is_loading;      /* a load or a change of instances may be waiting for its code */
    atomic_bool is_leaving;      /* WHELK_ModelIsLeaving */
    atomic_bool moved_to_cpu;    /* it asked for a GPU */
    uint64_t load_ns;
    uint64_t memory_bytes; /* see footprint.h */
    bool is_pinned;        /* WK_PINNED_PARAMETER */
    uint64_t serial;       /* no other model of the process has it */
    bool uses_cache;       /* the response cache */
    uint64_t goal_ns;      /* WK_GOAL_PARAMETER, or 0 */

    /* wk_model_regroup changes these, if the scheduler lets it. Other threads then need the lock.
     */
    pthread_rwlock_t instances_lock;
    wk_instance **instances;
    uint32_t instance_count;
    wk_config **other_configs;
    uint32_t other_config_count;

    wk_refcount references; /* spread while the catalog serves it */
    wk_chore destroyer;
    wk_stats stats;

    /* Runs once the backend has finalized a model that had loaded, on the thread that destroys
     * it. The repository sets it before it publishes the model. */
    void (*on_gone)(void *data);
    void *on_gone_data;
};

/* What to load. All of it is copied. */
typedef struct {
    const char *folder;     /* the model's, which holds the version's */
    const char *name_space; /* NULL stands for "" */
    bool is_single_file;
    int64_t version;
    const wk_config *config; /* valid, with its defaults */
} wk_model_source;

typedef wk_error *wk_scheduler_maker(wk_model *model, wk_scheduler **out);

/* Blocks while the backend loads the model. The caller gets the first reference. */
WK_NODISCARD wk_error *wk_model_load(wk_runtime *runtime, const wk_model_source *source,
                                     wk_scheduler_maker *make_scheduler, wk_model **out);

/* The first steps of a load, for a model from wk_model_new: opens its backend, places its instances
 * and has the backend initialize the model, which may complete the config. */
WK_NODISCARD wk_error *wk_model_start_backend(wk_model *model);

/* Fills in the instance groups of config, with what the model's backend prefers if it has one. */
WK_NODISCARD wk_error *wk_model_place_instances(wk_model *model, wk_config *config,
                                                bool *moved_to_cpu);

/* The same for the model's own config, with the warning of wk_model_note_placement. */
WK_NODISCARD wk_error *wk_model_place_at_load(wk_model *model);

/* While its backend initializes it: places the model anew, as if there were no GPU. */
WK_NODISCARD wk_error *wk_model_decline_gpus(wk_model *model, const char *reason);

/* For a config whose groups are filled in. */
bool wk_config_uses_gpu(const Inference__ModelConfig *config);

/* Whether a loaded model can take the instance groups of `config`, which differs from the one it
 * was loaded with in nothing else but the version policy, without loading anew. */
bool wk_model_can_regroup(const wk_model *model, const wk_config *config);

/* Does so while the model serves, keeping the instances that match. Blocks while new ones load and
 * warm up; after a failure the model is as it was. An instance that is left over goes at once, or
 * when its batch ends. One call at a time. */
WK_NODISCARD wk_error *wk_model_regroup(wk_model *model, const wk_config *config);

/* A model with its config and one reference, and nothing else. */
WK_NODISCARD wk_error *wk_model_new(wk_runtime *runtime, const wk_model_source *source,
                                    wk_model **out);

/* Destroys a model that failed to load, at once. Accepts NULL. */
void wk_model_free(wk_model *model);

/* Thread: any. */
static inline wk_model *wk_model_ref(wk_model *model)
{
    wk_refcount_add(&model->references);
    return model;
}

/* Thread: any; never blocks. Accepts NULL. */
void wk_model_unref(wk_model *model);

static inline const Inference__ModelConfig *wk_model_config(const wk_model *model)
{
    return wk_config_message(model->config);
}

/* The string_value of an entry of the config's `parameters`, or NULL. */
const char *wk_model_parameter(const wk_model *model, const char *key);

/* Reads the parameters of whelk's own that every kind of model has. */
WK_NODISCARD wk_error *wk_model_read_parameters(wk_model *model);

/* A new reference to the model that an ensemble's step names now, or NULL. */
wk_model *wk_model_find_member(const wk_model *ensemble,
                               const Inference__ModelEnsembling__Step *step);

/* Calls visit for the model or, if that is an ensemble, for each model with a backend that it
 * contains now, until visit returns true. Returns whether it did. */
typedef bool wk_part_visitor(wk_model *part, void *context);
bool wk_model_visit_parts(wk_model *model, wk_part_visitor *visit, void *context);

/* Thread: any; quick. Whether wk_model_check_ready would have to ask a backend. */
bool wk_model_has_readiness_check(wk_model *model);

/* Thread: any that may block. Why an instance of the model, or of a member, cannot serve now. */
WK_NODISCARD wk_error *wk_model_check_ready(wk_model *model);

/* Logs a warning for each setting that will have no effect, and refuses one that Triton would. */
WK_NODISCARD wk_error *wk_model_check_unused(const wk_model *model);

/* More such warnings, which must wait until the backend has completed the config. */
void wk_model_check_completed(const wk_model *model);

/* Those among them that concern GPUs, which need only the placement. */
void wk_model_check_gpu_settings(const wk_model *model);

/* The warnings among those that concern the instance groups of config. */
void wk_model_check_groups(const wk_model *model, const Inference__ModelConfig *config);

/* Keeps whether the model's groups asked for a GPU in vain, and warns if so. */
void wk_model_note_placement(wk_model *model, bool moved_to_cpu);
