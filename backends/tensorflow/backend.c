/* backend.c: the entry points of the TensorFlow backend.
 * A model has the sessions, which its instances on one device may share. The first is loaded on the
 * CPU with the model, since its config is checked before any instance exists. */
#include "base/file.h"
#include "kit/entry/entry.h"
#include "tensorflow/pools.h"
#include "tensorflow/runner.h"

#include <limits.h>
#include <pthread.h>

typedef struct shared_session {
    struct shared_session *next;
    wk_tf_session session;
    int device;
    int users;
} shared_session;

typedef struct {
    wk_tf_options options;
    wk_tf_contract contract;
    pthread_mutex_t lock; /* for what follows: an instance may end while another begins */
    shared_session *sessions;
    bool has_noted_cpu;
} model_state;

typedef struct {
    model_state *model;
    shared_session *shared;
    wk_tf_runner *runner;
    wk_batch *batch;
} instance_state;

static wk_error *init_backend(void *settings, TRITONBACKEND_Backend *handle)
{
    return wk_tf_settings_init(settings, handle);
}

static void fini_backend(void *settings)
{
    wk_tf_settings_fini(settings);
}

static void drop_unused_sessions(model_state *model)
{
    for (shared_session **link = &model->sessions; *link;) {
        shared_session *shared = *link;
        if (shared->users) {
            link = &shared->next;
            continue;
        }
        *link = shared->next;
        wk_tf_session_fini(&shared->session);
        free(shared);
    }
}

/* Puts it first in the model's list. */
static wk_error *add_session(model_state *model, int device, wk_buf *source)
{
    shared_session *shared = malloc(sizeof *shared);
    if (!shared)
        return wk_error_no_memory();
    *shared = (shared_session){.next = model->sessions, .device = device};
    model->sessions = shared;
    wk_error *err = wk_tf_session_init(&shared->session, &model->options, device, source);
    if (!err && device >= 0 && !wk_tf_session_has_gpu(&shared->session, device))
        err = wk_errorf(WK_UNAVAILABLE,
                        "TensorFlow cannot use GPU %d for model '%s'; list the others in the "
                        "instance group's gpus",
                        device, model->options.model);
    if (err)
        drop_unused_sessions(model);
    return err;
}

/* An engine without CUDA, or without CUDA's libraries, would run a GPU's instances on the CPU. */
static wk_error *settle_gpus(const wk_tf_options *options, wk_hosted_model *model)
{
    if (!wk_hosted_model_gpus(model))
        return NULL;
    wk_tf_options plain = {.settings = options->settings, .intra_threads = 1};
    wk_tf_session probe = {0};
    wk_error *err = wk_tf_session_init_empty(&probe, &plain, 0);
    if (!err && !wk_tf_session_has_gpu(&probe, 0))
        err = wk_hosted_model_decline_gpus(
            model, "TensorFlow finds no GPU; it needs a build with CUDA, and CUDA's libraries");
    wk_tf_session_fini(&probe);
    return err;
}

/* The engine loads such a model, and fails each run. It is no error, as an init op may set them. */
static void warn_of_lost_variables(const wk_tf_options *options)
{
    char *index = wk_strf("%s/variables/variables.index", options->path);
    if (index && wk_path_is_absent(index))
        WK_HOST_LOG(WARN,
                    "model '%s' uses variables, but there is no '%s'; copy the SavedModel's whole "
                    "folder, or requests will fail",
                    options->model, index);
    free(index);
}

static wk_error *load_model(model_state *state, const wk_tf_settings *settings,
                            wk_hosted_model *model, wk_buf *source)
{
    wk_tf_options *options = &state->options;
    WK_TRY(wk_tf_options_init(options, settings, model));
    WK_TRY(wk_tf_open(settings->library, model));
    WK_TRY(wk_tf_load_operations(model));
    WK_TRY(wk_tf_pools_join(options));
    WK_TRY(settle_gpus(options, model));
    WK_TRY(add_session(state, WK_TF_CPU, source));
    WK_TRY(wk_tf_contract_init(&state->contract, model, options, &state->sessions->session,
                               wk_buf_str(source)));
    wk_tf_habits habits = state->contract.habits;
    if (habits.uses_variables && !options->is_graphdef && !options->init_ops)
        warn_of_lost_variables(options);

    /* Nobody can tell whether a session with no state is shared, and it saves a copy of weights. */
    if (!options->share_count)
        options->share_count = habits.keeps_state || options->own_threads ? 1 : INT_MAX;
    bool is_foreseeable = !habits.keeps_state && !habits.takes_any_time &&
                          options->jit_level <= 0 &&
                          !json_object_get(model->config, "model_operations");
    WK_HOST_LOG(VERBOSE, "model '%s' keeps %s state, and runs on %s", model->name,
                habits.keeps_state ? "its own" : "no",
                is_foreseeable ? "any thread" : "its instances' threads");
    /* Another instance is only scratch memory if it never needs a session of its own. */
    if (options->share_count == INT_MAX)
        wk_hosted_model_allow_extra_instances(model);
    return is_foreseeable ? wk_hosted_model_allow_any_thread(model) : NULL;
}

static wk_error *init_model(void *memory, void *settings, wk_hosted_model *model)
{
    model_state *state = memory;
    pthread_mutex_init(&state->lock, NULL);
    wk_buf source = {0};
    wk_error *err = load_model(state, settings, model, &source);
    wk_buf_fini(&source);
    return err;
}

static void fini_model(void *memory)
{
    model_state *state = memory;
    drop_unused_sessions(state);
    wk_tf_contract_fini(&state->contract);
    wk_tf_options_fini(&state->options);
    pthread_mutex_destroy(&state->lock);
}

/* Under the model's lock. */
static wk_error *take_session(model_state *model, int device, shared_session **out)
{
    if (device == WK_TF_CPU && !model->has_noted_cpu) {
        wk_tf_options_note_cpu(&model->options);
        model->has_noted_cpu = true;
    }
    shared_session *shared = model->sessions;
    while (shared && (shared->device != device || shared->users >= model->options.share_count))
        shared = shared->next;
    if (!shared) {
        drop_unused_sessions(model);
        wk_buf source = {0};
        wk_error *err = add_session(model, device, &source);
        wk_buf_fini(&source);
        WK_TRY(err);
        shared = model->sessions;
    }
    shared->users++;
    *out = shared;
    return NULL;
}

static wk_error *init_instance(void *memory, void *model_memory,
                               TRITONBACKEND_ModelInstance *handle)
{
    instance_state *state = memory;
    model_state *model = state->model = model_memory;
    TRITONSERVER_InstanceGroupKind kind = TRITONSERVER_INSTANCEGROUPKIND_CPU;
    int32_t device = 0;
    WK_TRY_HOST(TRITONBACKEND_ModelInstanceKind(handle, &kind));
    WK_TRY_HOST(TRITONBACKEND_ModelInstanceDeviceId(handle, &device));
    if (kind != TRITONSERVER_INSTANCEGROUPKIND_GPU)
        device = kind == TRITONSERVER_INSTANCEGROUPKIND_MODEL ? WK_TF_ANY_DEVICE : WK_TF_CPU;

    pthread_mutex_lock(&model->lock);
    wk_error *err = take_session(model, device, &state->shared);
    pthread_mutex_unlock(&model->lock);
    WK_TRY(err);
    WK_TRY(wk_tf_runner_new(&state->shared->session, &model->contract, &state->runner));
    return wk_batch_new(handle, &model->contract.signature, wk_tf_runner_calls(&model->contract),
                        state->runner, &state->batch);
}

static void fini_instance(void *memory)
{
    instance_state *state = memory;
    wk_batch_free(state->batch);
    wk_tf_runner_free(state->runner);
    if (!state->shared)
        return;
    pthread_mutex_lock(&state->model->lock);
    state->shared->users--;
    drop_unused_sessions(state->model);
    pthread_mutex_unlock(&state->model->lock);
}

static wk_error *execute(void *memory, TRITONBACKEND_Request **requests, size_t count)
{
    const instance_state *state = memory;
    return wk_batch_execute(state->batch, requests, count);
}

const wk_backend_table wk_this_backend = {
    .backend_size = sizeof(wk_tf_settings),
    .init_backend = init_backend,
    .fini_backend = fini_backend,
    .model_size = sizeof(model_state),
    .init_model = init_model,
    .fini_model = fini_model,
    .instance_size = sizeof(instance_state),
    .init_instance = init_instance,
    .fini_instance = fini_instance,
    .execute = execute,
    .uses_gpus = true,
};
