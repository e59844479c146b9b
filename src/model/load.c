/* load.c: the steps of loading a model, in the order that Triton's backends rely on. */
#include "model/model.h"

#include "base/clock.h"
#include "base/file.h"
#include "model/backend.h"
#include "model/footprint.h"
#include "model/instance.h"
#include "telemetry/log.h"

#define PACKED_ENVIRONMENT "pb_exec_env_" WK_PYTHON_FILE ".tar.gz"

/* The environment that a backend in Python brings is for the models that name none. */
static wk_error *adopt_python_runtime(wk_model *model, const char *folder)
{
    WK_TRY(wk_config_set_runtime(model->config, WK_PYTHON_FILE));
    if (wk_model_parameter(model, WK_ENVIRONMENT_PARAMETER))
        return NULL;
    char *path = wk_strf("%s/" PACKED_ENVIRONMENT, folder);
    wk_error *err = path ? NULL : wk_error_no_memory();
    if (path && wk_path_exists(path))
        err = wk_config_add_parameter(model->config, WK_ENVIRONMENT_PARAMETER, path);
    free(path);
    return err;
}

static wk_error *attach_backend(wk_model *model)
{
    wk_backend_place place;
    wk_error *err = wk_backend_search(model, &place);
    if (!err && place.is_python_based)
        err = adopt_python_runtime(model, place.folder);
    if (!err)
        err = wk_backend_get(model->runtime->options, wk_model_config(model)->backend, &place,
                             &model->backend);
    wk_backend_place_fini(&place);
    return err;
}

static wk_error *attach_stand_in(wk_model *model)
{
    wk_backend_place place;
    wk_error *err = wk_backend_search_stand_in(model, &place);
    if (!err && place.library)
        err = wk_backend_get(model->runtime->options, WK_WORKFLOW_BACKEND, &place, &model->backend);
    wk_backend_place_fini(&place);
    return err;
}

static wk_error *initialize(wk_model *model)
{
    model->needs_finalize = true;
    if (!model->backend->initialize_model)
        return NULL;
    return wk_error_in(model->backend->initialize_model(model));
}

/* The nvtabular backend calls a model unsupported if only the model's Python code can serve it. */
static bool is_left_to_python(const wk_model *model, const wk_error *err)
{
    return err && err->code == WK_UNSUPPORTED && model->backend->is_installed &&
           strcmp(model->backend->name, WK_WORKFLOW_BACKEND) == 0 &&
           !*wk_model_config(model)->runtime && !model->backend->is_python_based;
}

/* Takes the reason. */
static wk_error *turn_to_python(wk_model *model, wk_error *reason)
{
    WK_LOG_WARNING("model '%s' runs on the Python backend, and not as a compiled workflow: %s",
                   model->info.name, reason->message);
    if (model->backend->finalize_model)
        WK_LOG_FAILURE(wk_error_in(model->backend->finalize_model(model)),
                       "failed finalizing model");
    wk_backend_put(model->backend);
    model->backend = NULL;
    model->state = NULL;
    model->needs_finalize = false;
    bool is_python = strcmp(wk_model_config(model)->backend, WK_PYTHON_BACKEND) == 0;
    wk_error *err = is_python ? NULL : wk_config_set_runtime(model->config, WK_PYTHON_FILE);
    if (!err)
        err = attach_backend(model);
    if (!err)
        err = initialize(model);
    err = wk_error_append(err, "\nThe workflow was not compiled: %s", reason->message);
    wk_error_free(reason);
    return err;
}

wk_error *wk_model_start_backend(wk_model *model)
{
    WK_TRY(attach_stand_in(model));
    if (!model->backend)
        WK_TRY(attach_backend(model));
    WK_TRY(wk_model_place_at_load(model));
    wk_error *err = initialize(model);
    WK_TRY(is_left_to_python(model, err) ? turn_to_python(model, err) : err);
    wk_model_check_completed(model);
    return NULL;
}

/* Triton gives such a model's instances on one GPU a single thread, unless it has sequences. */
static wk_error *honour_execution_policy(wk_model *model)
{
    if (model->backend->execution_policy != TRITONBACKEND_EXECUTION_DEVICE_BLOCKING ||
        wk_model_config(model)->scheduling_choice_case ==
            INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_SEQUENCE_BATCHING)
        return NULL;
    model->gpu_locks = wk_arena_array(&model->arena, WK_MAX_GPUS, sizeof(pthread_mutex_t));
    for (size_t i = 0; model->gpu_locks && i < WK_MAX_GPUS; i++)
        pthread_mutex_init(&model->gpu_locks[i], NULL);
    return model->gpu_locks ? NULL : wk_error_no_memory();
}

static wk_error *create_instances(wk_model *model)
{
    WK_TRY(honour_execution_policy(model));
    WK_TRY(wk_instances_plan(model, wk_model_config(model), &model->instances,
                             &model->instance_count));
    return wk_instances_load(model->instances, model->instance_count);
}

static wk_error *load(wk_model *model, wk_scheduler_maker *make_scheduler)
{
    uint64_t start_ns = wk_now_ns();
    WK_TRY(wk_model_check_unused(model));
    WK_TRY(wk_model_start_backend(model));
    WK_TRY(wk_model_read_parameters(model));
    WK_TRY(wk_config_validate_tensors(model->config));
    WK_TRY(wk_ports_build(model));
    WK_TRY(create_instances(model));
    WK_TRY(make_scheduler(model, &model->scheduler));
    model->load_ns = wk_now_ns() - start_ns;
    model->is_loading = false;
    return NULL;
}

wk_error *wk_model_load(wk_runtime *runtime, const wk_model_source *source,
                        wk_scheduler_maker *make_scheduler, wk_model **out)
{
    WK_TRY(wk_model_new(runtime, source, out));
    wk_weighing weighing;
    wk_weighing_begin(&weighing);
    wk_error *err = load(*out, make_scheduler);
    wk_weighing_end(&weighing, err ? NULL : *out);
    if (err) {
        wk_model_free(*out);
        *out = NULL;
    }
    return err;
}
