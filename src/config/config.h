/* config.h: a model's configuration, from its text or JSON form to a checked, complete message.
 *
 * A load goes: parse (or new), choose_backend, apply_defaults, validate, fill_instance_groups;
 * then the backend may complete it with merge; then validate_tensors.
 * Errors keep Triton's words first. If the config came from text, they go on to give
 * PATH:LINE:COLUMN and the line itself. Nothing here is thread-safe or keeps state.
 * On a thread that collects problems (base/problems.h), parsing and the rules go on past those
 * that they can, so that success there does not mean a valid config. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#include "model_config.pb-c.h"

/* The most instances that the groups of one model may ask for together. */
#define WK_CONFIG_MAX_INSTANCES 4096

#define WK_PYTHON_BACKEND "python"

/* The usual file of a Python model, and the file and `runtime` of a backend written in Python. */
#define WK_PYTHON_FILE "model.py"

typedef struct wk_config wk_config;

/* The config of a model that has no file. */
WK_NODISCARD wk_error *wk_config_new(wk_config **out);

/* Both copy their arguments. path only names the text in errors. */
WK_NODISCARD wk_error *wk_config_parse_text(const char *path, wk_str text, wk_config **out);
WK_NODISCARD wk_error *wk_config_parse_json(wk_str text, wk_config **out);

/* Each version of a model completes a copy of its own. */
WK_NODISCARD wk_error *wk_config_copy(const wk_config *config, wk_config **out);

/* Accepts NULL. */
void wk_config_free(wk_config *config);

/* Borrowed. Everything it points to lives until wk_config_free, also after a merge.
 * Enums hold only values that the schema names. Maps are sorted by key, have each key once, and
 * have no NULL value. */
const Inference__ModelConfig *wk_config_message(const wk_config *config);

/* Triton's JSON form. Look at out->failed afterwards. */
void wk_config_write_json(const wk_config *config, wk_buf *out);

/* The text form, which wk_config_parse_text reads again. Look at out->failed afterwards. */
void wk_config_write_text(const wk_config *config, wk_buf *out);

WK_NODISCARD wk_error *wk_config_set_name(wk_config *config, const char *name);

/* Takes model_metrics out. */
void wk_config_drop_metrics(wk_config *config);

/* Sets default_model_filename. */
WK_NODISCARD wk_error *wk_config_set_model_file(wk_config *config, const char *file_name);

WK_NODISCARD wk_error *wk_config_set_platform(wk_config *config, const char *platform);
WK_NODISCARD wk_error *wk_config_set_runtime(wk_config *config, const char *runtime);

/* The config has no parameter with this key yet. */
WK_NODISCARD wk_error *wk_config_add_parameter(wk_config *config, const char *key,
                                               const char *value);

/* Fills in name, backend, platform and default_model_filename from each other, from the files in
 * version_folder (NULL if there is none to look at), or from a name of the form MODEL.BACKEND.
 * Fails if the config has another name than model_name. */
WK_NODISCARD wk_error *wk_config_choose_backend(wk_config *config, const char *model_name,
                                                const char *version_folder);

/* Whether its backend is known to need the file that default_model_filename names. */
bool wk_config_needs_model_file(const wk_config *config);

/* Triton's defaults for the version policy, the schedulers and pinned memory. */
WK_NODISCARD wk_error *wk_config_apply_defaults(wk_config *config);

/* Before those defaults: dynamic batching without preferred sizes gets Triton 1's. */
WK_NODISCARD wk_error *wk_config_prefer_v1_sizes(wk_config *config);

/* The rules on backend and platform. wk_config_validate includes them. */
WK_NODISCARD wk_error *wk_config_check_backend(const wk_config *config);

/* Every rule but those on inputs, outputs and instance groups. */
WK_NODISCARD wk_error *wk_config_validate(const wk_config *config);

/* An instance group that a backend prefers. A count of 0 means the default. */
typedef struct {
    Inference__ModelInstanceGroup__Kind kind;
    int32_t count;
    uint64_t gpus; /* bit N stands for GPU N; 0 for any */
} wk_preferred_group;

typedef struct {
    const wk_preferred_group *preferred;
    size_t preferred_count;
    uint64_t gpus;          /* those that the model may use */
    const char *why_no_gpu; /* if there is none; may be NULL */
    bool require_gpu;
    bool single_instances; /* the default count is 1, whatever the backend */
} wk_placement;

/* How many instances a filled-in group has: its count on each of its GPUs. */
static inline size_t wk_group_size(const Inference__ModelInstanceGroup *group)
{
    return (size_t)group->count * WK_MAX(group->n_gpus, 1);
}

/* Gives every group a name, a kind, a count and its GPUs, and checks them. GPUs that the model may
 * not use are left out. A group that asked for some and is left with none moves to the CPU and sets
 * *moved_to_cpu. With require_gpu, both are errors. */
WK_NODISCARD wk_error *wk_config_fill_instance_groups(wk_config *config,
                                                      const wk_placement *placement,
                                                      bool *moved_to_cpu);

/* TRITONBACKEND_ModelSetConfig: takes from json what a backend may complete, and fills defaults. */
WK_NODISCARD wk_error *wk_config_merge(wk_config *config, wk_str json);

/* The rules on inputs and outputs. */
WK_NODISCARD wk_error *wk_config_validate_tensors(const wk_config *config);

/* The same for a config that no backend has completed, where types and dims may be missing. */
WK_NODISCARD wk_error *wk_config_validate_draft_tensors(const wk_config *config);

/* Gives the config of a step's model, borrowed; or NULL if its tensors are not known yet. */
typedef wk_error *wk_member_finder(void *data, const Inference__ModelEnsembling__Step *step,
                                   const wk_config **out);

/* The rules on a valid ensemble that need its members: names, types, shapes, batch sizes and
 * streams. Sets model_transaction_policy from them, so fit an inner ensemble before an outer. */
WK_NODISCARD wk_error *wk_config_fit_ensemble(wk_config *config, wk_member_finder *find,
                                              void *data);
