/* backend.c: the image_preprocess backend, which turns JPEG and PNG files into a model's input.
 * Images gain nothing from being joined, so each request goes through the kit alone: its tensor is
 * then written where its response wants it, and it waits for no later request. */
#include "image_preprocess/recipe.h"
#include "kit/batch.h"
#include "kit/entry/entry.h"
#include "kit/settings.h"

#include <limits.h>

typedef struct {
    int max_pixels; /* 0 unless given */
} backend_state;

typedef struct {
    wk_signature signature;
    wk_image_recipe recipe;
} model_state;

typedef struct {
    const model_state *model;
    wk_batch *batch;
    wk_error *failure; /* of the current request, which the kit tries a second time */
} instance_state;

static wk_error *init_backend(void *state, TRITONBACKEND_Backend *handle)
{
    static const wk_setting table[] = {
        {.name = "max-pixels",
         .kind = WK_SETTING_NUMBER,
         .offset = offsetof(backend_state, max_pixels),
         .min = 1,
         .max = INT_MAX},
        {0},
    };
    json_t *settings = NULL;
    wk_error *err = wk_settings_of_backend(handle, table, state, &settings);
    json_decref(settings);
    return err;
}

static wk_error *init_model(void *memory, void *backend, wk_hosted_model *model)
{
    const backend_state *settings = backend;
    model_state *state = memory;
    WK_TRY(wk_signature_init(&state->signature, model->name, model->config));
    WK_TRY(wk_preprocess_recipe(model, &state->signature, settings->max_pixels, &state->recipe));
    state->signature.outputs[0].foreseen = true;
    const char *file = wk_json_text(model->config, "default_model_filename");
    if (*file)
        WK_HOST_LOG(
            INFO, "model '%s': the image_preprocess backend stands in for %s, which is not loaded",
            model->name, file);
    return NULL;
}

static void fini_model(void *memory)
{
    model_state *state = memory;
    wk_signature_fini(&state->signature);
}

static wk_error *convert(const model_state *model, const wk_tensor *input, const wk_tensor *output)
{
    size_t count = output->size / model->recipe.tensor_size;
    wk_str rest = {input->data, input->size};
    for (size_t i = 0; i < count; i++) {
        wk_str file = {0};
        if (model->signature.inputs[0].type == WK_TYPE_BYTES)
            wk_bytes_next(&rest, &file);
        else if (rest.len)
            file = (wk_str){rest.ptr + i * (rest.len / count), rest.len / count};
        char *tensor = (char *)output->data + i * model->recipe.tensor_size;
        WK_TRY(wk_error_wrap(wk_image_to_tensor(&model->recipe, file, tensor),
                             "unable to preprocess image %zu of %zu", i + 1, count));
    }
    return NULL;
}

static wk_error *run(void *memory, const wk_tensor *inputs, wk_tensor *outputs)
{
    instance_state *state = memory;
    if (!state->failure && !outputs->placed)
        return wk_errorf(WK_INTERNAL, "output '%s' was given no memory",
                         state->model->signature.outputs[0].name);
    if (!state->failure)
        state->failure = convert(state->model, inputs, outputs);
    return state->failure ? wk_error_copy(state->failure) : NULL;
}

static void finish(void *memory)
{
    (void)memory;
}

static wk_error *init_instance(void *memory, void *model, TRITONBACKEND_ModelInstance *handle)
{
    static const wk_engine_calls calls = {.run = run, .finish = finish};
    instance_state *state = memory;
    state->model = model;
    TRITONSERVER_InstanceGroupKind kind = TRITONSERVER_INSTANCEGROUPKIND_CPU;
    WK_TRY_HOST(TRITONBACKEND_ModelInstanceKind(handle, &kind));
    if (kind == TRITONSERVER_INSTANCEGROUPKIND_GPU)
        WK_HOST_LOG(WARN, "model '%s': KIND_GPU has no effect; this backend runs on the CPU",
                    state->model->signature.model);
    return wk_batch_new(handle, &state->model->signature, &calls, state, &state->batch);
}

static void fini_instance(void *memory)
{
    instance_state *state = memory;
    wk_batch_free(state->batch);
}

/* For a request that the kit could not take. Takes err. */
static void refuse(TRITONBACKEND_Request *request, wk_error *err)
{
    TRITONSERVER_Error *error = wk_to_host(err);
    TRITONBACKEND_Response *response = NULL;
    TRITONSERVER_Error *failure = TRITONBACKEND_ResponseNew(&response, request);
    if (!failure)
        failure = TRITONBACKEND_ResponseSend(response, TRITONSERVER_RESPONSE_COMPLETE_FINAL, error);
    wk_host_log_failure(failure, "send a response");
    TRITONSERVER_ErrorDelete(error);
    wk_host_log_failure(TRITONBACKEND_RequestRelease(request, TRITONSERVER_REQUEST_RELEASE_ALL),
                        "release a request");
}

static wk_error *execute(void *memory, TRITONBACKEND_Request **requests, size_t count)
{
    instance_state *state = memory;
    for (size_t i = 0; i < count; i++) {
        wk_error *err = wk_batch_execute(state->batch, &requests[i], 1);
        if (err)
            refuse(requests[i], err);
        wk_error_free(state->failure);
        state->failure = NULL;
    }
    return NULL;
}

const wk_backend_table wk_this_backend = {
    .backend_size = sizeof(backend_state),
    .init_backend = init_backend,
    .model_size = sizeof(model_state),
    .init_model = init_model,
    .fini_model = fini_model,
    .instance_size = sizeof(instance_state),
    .init_instance = init_instance,
    .fini_instance = fini_instance,
    .execute = execute,
    .loads_instances_at_once = true,
};
