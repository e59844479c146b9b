/* inspect.c: see inspect.h. A step that relies on a rule runs only if that rule holds. */
#include "check/inspect.h"

#include "base/file.h"
#include "model/backend.h"
#include "model/warmup.h"
#include "sequence/sequencer.h"

#define SEQUENCES INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_SEQUENCE_BATCHING
#define ENSEMBLE INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_ENSEMBLE_SCHEDULING

/* Asks a rule again, without adding what it finds. */
static bool holds(const wk_inspection *in, wk_error *(*rule)(const wk_config *),
                  const wk_config *config)
{
    wk_findings_collect(NULL);
    wk_error *err = rule(config);
    wk_findings_collect(in->findings);
    bool is_sound = !err;
    wk_error_free(err);
    return is_sound;
}

/* ---- Files ---- */

/* A name that leaves the folder has a rule against it. */
static wk_error *check_file(const char *folder, const char *subfolder, const char *name,
                            const char *cure)
{
    if (!*name || wk_path_climbs_out(name))
        return NULL;
    char *path = wk_strf("%s/%s%s", folder, subfolder, name);
    wk_error *err = path ? wk_path_check_readable(path) : wk_error_no_memory();
    free(path);
    return err && err->code == WK_NOT_FOUND ? wk_error_append(err, "; %s", cure) : err;
}

static wk_error *check_warmup_files(const wk_model *model, const Inference__ModelWarmup *sample)
{
    for (size_t i = 0; sample->batch_size && i < sample->n_inputs; i++)
        if (sample->inputs[i]->value->input_data_type_case ==
            INFERENCE__MODEL_WARMUP__INPUT__INPUT_DATA_TYPE_INPUT_DATA_FILE)
            WK_CHECK(check_file(model->folder, "warmup/", sample->inputs[i]->value->input_data_file,
                                "put the warm-up's data there, or use zero_data: true"));
    return NULL;
}

static wk_error *check_state_files(const wk_model *model,
                                   const Inference__ModelSequenceBatching__State *state)
{
    for (size_t i = 0; i < state->n_initial_state; i++)
        if (state->initial_state[i]->state_data_case ==
            INFERENCE__MODEL_SEQUENCE_BATCHING__INITIAL_STATE__STATE_DATA_DATA_FILE)
            WK_CHECK(check_file(model->folder, "initial_state/", state->initial_state[i]->data_file,
                                "put the state's data there, or use zero_data: true"));
    return NULL;
}

/* Only that they are there, which needs no rule to hold. */
static wk_error *check_named_files(const wk_model *model)
{
    const Inference__ModelConfig *config = wk_model_config(model);
    for (size_t i = 0; i < config->n_output; i++)
        WK_CHECK(check_file(model->folder, "", config->output[i]->label_filename,
                            "put the labels there, or leave label_filename out"));
    for (size_t i = 0; i < config->n_model_warmup; i++)
        WK_TRY(check_warmup_files(model, config->model_warmup[i]));
    if (config->scheduling_choice_case != SEQUENCES)
        return NULL;
    for (size_t i = 0; i < config->sequence_batching->n_state; i++)
        WK_TRY(check_state_files(model, config->sequence_batching->state[i]));
    return NULL;
}

/* ---- The backend ---- */

static wk_error *check_environment(const wk_model *model)
{
    const wk_str own_folder = WK_STR("$$TRITON_MODEL_DIRECTORY");
    const char *given = wk_model_parameter(model, WK_ENVIRONMENT_PARAMETER);
    if (!given || !*given)
        return NULL;
    bool is_own = wk_str_starts(wk_str_of(given), own_folder);
    char *path = is_own ? wk_strf("%s%s", model->folder, given + own_folder.len) : strdup(given);
    wk_error *err = path ? wk_path_check_readable(path) : wk_error_no_memory();
    free(path);
    return wk_error_append(
        err, "; " WK_ENVIRONMENT_PARAMETER
             " must name a virtual environment, a conda environment or an archive of one");
}

/* The PyTorch backend's runtime in Python takes either of two files. */
static wk_error *check_model_file(const wk_model *model)
{
    const Inference__ModelConfig *config = wk_model_config(model);
    const char *cure = "put the model there, or name its file in default_model_filename";
    if (wk_config_needs_model_file(model->config))
        return check_file(model->version_folder, "", config->default_model_filename, cure);
    if (strcmp(config->backend, "pytorch") != 0)
        return NULL;
    wk_error *err = check_file(model->version_folder, "", "model.pt", cure);
    bool has_archive = !err;
    wk_error_free(err);
    return has_archive ? NULL : check_file(model->version_folder, "", WK_PYTHON_FILE, cure);
}

/* What can be said without running its code. */
static wk_error *check_around_backend(const wk_inspection *in, wk_model *model)
{
    const Inference__ModelConfig *config = wk_model_config(model);
    wk_backend_place place = {0};
    if (holds(in, wk_config_check_backend, model->config))
        WK_CHECK(wk_backend_search(model, &place));
    bool is_python_based = place.is_python_based;
    wk_backend_place_fini(&place);
    if (is_python_based)
        WK_TRY(wk_config_set_runtime(model->config, WK_PYTHON_FILE));
    if (in->has_version)
        WK_CHECK(check_model_file(model));
    if (strcmp(config->backend, WK_PYTHON_BACKEND) == 0 ||
        strcmp(config->backend, "pytorch") == 0 || is_python_based)
        WK_CHECK(check_environment(model));
    WK_CHECK(wk_model_place_at_load(model));
    wk_model_check_gpu_settings(model);
    return NULL;
}

static wk_error *check_backend(const wk_inspection *in, wk_model *model, bool *has_completed)
{
    if (!in->may_start_backend || !in->has_version ||
        !holds(in, wk_config_check_backend, model->config))
        return check_around_backend(in, model);
    wk_error *err = wk_model_start_backend(model);
    *has_completed = !err;
    WK_CHECK(err);
    return model->backend ? NULL : check_around_backend(in, model);
}

/* ---- All steps ---- */

static wk_error *inspect(const wk_inspection *in, wk_model *model, bool keeps_rules,
                         bool *has_tensors)
{
    const Inference__ModelConfig *config = wk_model_config(model);
    bool is_ensemble = config->scheduling_choice_case == ENSEMBLE;
    bool is_final = is_ensemble || !in->runtime->options->auto_complete;
    WK_CHECK(wk_model_check_unused(model));
    WK_CHECK(wk_model_read_parameters(model));
    WK_TRY(check_named_files(model));

    /* First, so that a backend's complaint about the same line is left out. */
    WK_CHECK(is_final ? wk_config_validate_tensors(model->config)
                      : wk_config_validate_draft_tensors(model->config));
    bool has_completed = false;
    if (!is_ensemble && strcmp(config->platform, "ensemble") != 0)
        WK_TRY(check_backend(in, model, &has_completed));
    if (has_completed)
        WK_CHECK(wk_config_validate_tensors(model->config));
    is_final |= has_completed;

    *has_tensors = holds(in, wk_config_validate_tensors, model->config) &&
                   (is_final || (config->n_input && config->n_output));
    if (is_ensemble)
        WK_CHECK(wk_config_fit_ensemble(model->config, in->find_member, in->finder_data));
    if (keeps_rules && config->scheduling_choice_case == SEQUENCES)
        WK_CHECK(wk_sequence_check_files(model));
    if (!*has_tensors)
        return NULL;
    WK_TRY(wk_ports_build(model));
    return keeps_rules ? wk_warmup_check(model) : NULL;
}

wk_error *wk_inspect(const wk_inspection *inspection, wk_config **config, bool *has_tensors)
{
    *has_tensors = false;
    WK_TRY(wk_config_copy(inspection->source.config, config));
    wk_findings_collect(inspection->findings);
    bool keeps_rules = holds(inspection, wk_config_validate, *config);
    if (!keeps_rules)
        wk_config_drop_metrics(*config); /* even a bare model relies on their rules */
    wk_model_source source = inspection->source;
    source.config = *config;
    wk_model *model;
    wk_error *err = wk_model_new(inspection->runtime, &source, &model);
    err = wk_problem(err ? err : inspect(inspection, model, keeps_rules, has_tensors));
    wk_findings_collect(NULL);
    if (model && !err) {
        wk_config_free(*config);
        err = wk_config_copy(model->config, config);
    }
    wk_model_free(model);
    return err;
}
