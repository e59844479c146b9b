/* backend.c: the entry points of the fil backend, which serves forests of decision trees.
 * A model has the forest, and an instance has only scratch memory. */
#include "base/buf.h"
#include "fil/model.h"
#include "fil/predict.h"
#include "fil/shap.h"
#include "kit/batch.h"
#include "kit/entry/entry.h"
#include "kit/settings.h"

#include <inttypes.h>
#include <limits.h>

#define MAX_OUTPUTS 2

typedef struct {
    const wk_fil_model *model;
    wk_batch *batch;
    void *scratch;
    float *scores; /* of one block */
    wk_buf values[MAX_OUTPUTS];
    int64_t *shapes[MAX_OUTPUTS];
} instance_state;

static const wk_setting setting_table[] = {
    {.name = "library", .kind = WK_SETTING_TEXT, .offset = offsetof(wk_fil_settings, library)},
    {"default-max-batch-size", WK_SETTING_NUMBER, offsetof(wk_fil_settings, default_max_batch_size),
     .min = 0, .max = INT_MAX},
    {0},
};

static wk_error *init_backend(void *memory, TRITONBACKEND_Backend *handle)
{
    wk_fil_settings *settings = memory;
    TRITONBACKEND_ArtifactType artifact_type;
    WK_TRY_HOST(TRITONBACKEND_BackendArtifacts(handle, &artifact_type, &settings->folder));
    return wk_settings_of_backend(handle, setting_table, settings, &settings->json);
}

static void fini_backend(void *memory)
{
    wk_fil_settings *settings = memory;
    json_decref(settings->json);
}

static wk_error *init_model(void *memory, void *settings, wk_hosted_model *hosted)
{
    wk_fil_model *model = memory;
    WK_TRY(wk_fil_model_init(model, settings, hosted));
    WK_TRY(wk_hosted_model_set_engine(hosted, model->forest.head.engine));
    return wk_hosted_model_allow_any_thread(hosted);
}

static void fini_model(void *model)
{
    wk_fil_model_fini(model);
}

static float class_of(const float *scores, size_t classes, float threshold)
{
    if (classes == 1)
        return *scores > threshold ? 1 : 0;
    size_t best = 0;
    for (size_t i = 1; i < classes; i++)
        best = scores[i] > scores[best] ? i : best;
    return (float)best;
}

static void answer(const instance_state *state, const float *rows, size_t count, float *out)
{
    const wk_fil_model *model = state->model;
    const wk_forest *forest = &model->forest;
    if (model->answer == WK_GIVES_SCORES) {
        wk_forest_predict(forest, rows, count, state->scratch, out);
        return;
    }
    wk_forest_predict(forest, rows, count, state->scratch, state->scores);
    const float *scores = state->scores;
    for (size_t row = 0; row < count; row++) {
        for (size_t i = 0; i < forest->head.target_count; i++, scores += forest->head.max_classes) {
            if (model->answer == WK_GIVES_CLASS) {
                *out++ = class_of(scores, forest->classes[i], model->threshold);
            } else {
                *out++ = 1 - *scores;
                *out++ = *scores;
            }
        }
    }
}

static wk_error *fill(instance_state *state, size_t index, const float *rows, size_t count,
                      wk_tensor *output)
{
    const wk_fil_model *model = state->model;
    const wk_forest *forest = &model->forest;
    const wk_port *port = &model->signature.outputs[index];
    bool is_shap = model->explains && index + 1 == model->signature.output_count;
    size_t width = is_shap ? wk_shap_count(forest) : wk_fil_answer_width(model);
    float *values = NULL;
    if (!__builtin_mul_overflow(count, width * sizeof *values, &output->size))
        values = (float *)wk_buf_reserve(&state->values[index], output->size);
    if (!values)
        return wk_error_no_memory();
    if (model->has_row_dimension)
        state->shapes[index][0] = (int64_t)count;
    output->shape = state->shapes[index];
    output->rank = port->rank;
    output->data = values;

    for (size_t row = 0; row < count; row += is_shap ? 1 : WK_BLOCK_ROWS) {
        const float *next = rows + row * forest->head.feature_count;
        if (is_shap)
            wk_shap_explain(forest, next, state->scratch, values + row * width);
        else
            answer(state, next, WK_MIN(count - row, (size_t)WK_BLOCK_ROWS), values + row * width);
    }
    return NULL;
}

static wk_error *run(void *memory, const wk_tensor *input, wk_tensor *outputs)
{
    instance_state *state = memory;
    const wk_fil_model *model = state->model;
    uint32_t features = model->forest.head.feature_count;
    size_t first = model->has_row_dimension;
    uint64_t given = 0;
    if (!wk_shape_elements(input->shape + first, input->rank - first, &given) || given != features)
        return wk_errorf(WK_INVALID_ARG,
                         "model '%s' takes %u features, but a row of '" WK_FIL_INPUT
                         "' has %" PRIu64,
                         model->signature.model, features, given);
    size_t count = first ? (size_t)input->shape[0] : 1;
    for (size_t i = 0; i < model->signature.output_count; i++)
        if (outputs[i].present)
            WK_TRY(fill(state, i, input->data, count, &outputs[i]));
    return NULL;
}

static void finish(void *memory)
{
    instance_state *state = memory;
    for (size_t i = 0; i < MAX_OUTPUTS; i++)
        if (state->values[i].capacity > WK_SCRATCH_KEPT_BYTES || state->values[i].failed)
            wk_buf_fini(&state->values[i]);
}

static wk_error *init_instance(void *memory, void *shared, TRITONBACKEND_ModelInstance *handle)
{
    static const wk_engine_calls calls = {.run = run, .finish = finish};
    instance_state *state = memory;
    const wk_fil_model *model = state->model = shared;
    const wk_forest *forest = &model->forest;
    size_t size = wk_forest_scratch_size(forest);
    if (model->explains)
        size = WK_MAX(size, wk_shap_scratch_size(forest));
    state->scores = calloc(wk_forest_scores(forest), WK_BLOCK_ROWS * sizeof *state->scores);
    if (!state->scores || posix_memalign(&state->scratch, WK_PART_ALIGNMENT, size))
        return wk_error_no_memory();
    for (size_t i = 0; i < model->signature.output_count; i++) {
        const wk_port *port = &model->signature.outputs[i];
        state->shapes[i] = calloc(port->rank + 1, sizeof *port->dims);
        if (!state->shapes[i])
            return wk_error_no_memory();
        memcpy(state->shapes[i], port->dims, port->rank * sizeof *port->dims);
    }
    return wk_batch_new(handle, &model->signature, &calls, state, &state->batch);
}

static void fini_instance(void *memory)
{
    instance_state *state = memory;
    wk_batch_free(state->batch);
    for (size_t i = 0; i < MAX_OUTPUTS; i++) {
        wk_buf_fini(&state->values[i]);
        free(state->shapes[i]);
    }
    free(state->scores);
    free(state->scratch);
}

static wk_error *execute(void *memory, TRITONBACKEND_Request **requests, size_t count)
{
    const instance_state *state = memory;
    return wk_batch_execute(state->batch, requests, count);
}

const wk_backend_table wk_this_backend = {
    .backend_size = sizeof(wk_fil_settings),
    .init_backend = init_backend,
    .fini_backend = fini_backend,
    .model_size = sizeof(wk_fil_model),
    .init_model = init_model,
    .fini_model = fini_model,
    .instance_size = sizeof(instance_state),
    .init_instance = init_instance,
    .fini_instance = fini_instance,
    .execute = execute,
    .loads_instances_at_once = true,
    .has_light_instances = true,
};
