/* warmup_sample.c: see warmup_sample.h. */
#include "model/warmup_sample.h"

#include "base/file.h"
#include "model/model.h"
#include "telemetry/log.h"

#define MAX_INPUT_BYTES ((size_t)4 << 30)

typedef Inference__ModelWarmup__Input input_config;

/* SplitMix64. The data is the same at each load, so a sample that fails does so every time. */
static uint64_t next_random(uint64_t *state)
{
    uint64_t bits = *state += UINT64_C(0x9E3779B97F4A7C15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94D049BB133111EB);
    return bits ^ bits >> 31;
}

/* Plain random bits would make NaNs and subnormal numbers, which are not what a model will meet.
 * So a real number gets a random sign and fraction, and the exponent of 0.5. */
static void fill_random(char *data, size_t size, wk_type type)
{
    static const struct {
        uint64_t cleared, set;
    } masks[WK_TYPE_COUNT] = {
        [WK_TYPE_BOOL] = {0xFE, 0},
        [WK_TYPE_FP16] = {0x7C00, 0x3800},
        [WK_TYPE_BF16] = {0x7F80, 0x3F00},
        [WK_TYPE_FP32] = {0x7F800000, 0x3F000000},
        [WK_TYPE_FP64] = {UINT64_C(0x7FF) << 52, UINT64_C(0x3FE) << 52},
    };
    uint64_t state = 0;
    for (size_t at = 0, step = wk_type_size(type); at < size; at += step) {
        uint64_t bits = (next_random(&state) & ~masks[type].cleared) | masks[type].set;
        memcpy(data + at, &bits, step);
    }
}

/* input->size is what the shape needs; for BYTES the file decides. */
static wk_error *read_data(wk_sample_input *input, const wk_model *model, const char *name,
                           wk_arena *arena)
{
    const char *inside = wk_arena_textf(arena, "warmup/%s", name);
    const char *path = wk_arena_textf(arena, "%s/warmup/%s", model->folder, name);
    if (!inside || !path)
        return wk_error_no_memory();
    if (wk_path_climbs_out(inside))
        return wk_errorf(WK_INVALID_ARG,
                         "input_data_file '%s' is outside the model's folder; name a file in its "
                         "subfolder 'warmup'",
                         name);
    wk_buf file = {0};
    wk_error *err = wk_file_read(path, MAX_INPUT_BYTES, &file);
    wk_str bytes = wk_buf_str(&file);
    if (input->port.type == WK_TYPE_BYTES)
        input->size = bytes.len;
    if (!err && bytes.len < input->size)
        err = wk_errorf(WK_INVALID_ARG,
                        "warmup setting expects %zu bytes, but the data provided from %s only has "
                        "%zu bytes",
                        input->size, name, bytes.len);
    if (!err && bytes.len > input->size)
        WK_LOG_WARNING("model '%s': of the %zu bytes of %s, warm-up uses the first %zu: a file "
                       "holds the raw data of one row, with no header",
                       model->info.name, bytes.len, path, input->size);
    if (!err && !(input->data = wk_arena_copy(arena, bytes.ptr, input->size)))
        err = wk_error_no_memory();
    wk_buf_fini(&file);
    return err;
}

static wk_error *make_data(wk_sample_input *input, const wk_model *model,
                           const input_config *config, wk_arena *arena)
{
    wk_type type = input->port.type;
    uint64_t elements;
    size_t element_size = type == WK_TYPE_BYTES ? sizeof(uint32_t) : wk_type_size(type);
    if (!wk_shape_elements(config->dims, config->n_dims, &elements) || element_size == 0 ||
        elements > MAX_INPUT_BYTES / element_size)
        return wk_errorf(
            WK_INVALID_ARG, "the shape %s of %s needs more than the limit of %zu bytes",
            wk_shape_text(config->dims, config->n_dims).text, wk_type_name(type), MAX_INPUT_BYTES);
    input->size = elements * element_size;
    if (config->input_data_type_case ==
        INFERENCE__MODEL_WARMUP__INPUT__INPUT_DATA_TYPE_INPUT_DATA_FILE)
        return read_data(input, model, config->input_data_file, arena);

    char *data = wk_arena_array(arena, elements, element_size);
    if (!data)
        return wk_error_no_memory();
    if (type != WK_TYPE_BYTES &&
        config->input_data_type_case == INFERENCE__MODEL_WARMUP__INPUT__INPUT_DATA_TYPE_RANDOM_DATA)
        fill_random(data, input->size, type);
    input->data = data;
    return NULL;
}

static bool is_for_sequences(const Inference__ModelConfig *config, const char *name)
{
    if (config->scheduling_choice_case !=
        INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_SEQUENCE_BATCHING)
        return false;
    const Inference__ModelSequenceBatching *batching = config->sequence_batching;
    for (size_t i = 0; i < batching->n_control_input; i++)
        if (strcmp(batching->control_input[i]->name, name) == 0)
            return true;
    for (size_t i = 0; i < batching->n_state; i++)
        if (strcmp(batching->state[i]->input_name, name) == 0)
            return true;
    return false;
}

static wk_error *input_init(wk_sample_input *input, const wk_model *model,
                            const Inference__ModelWarmup__InputsEntry *entry, wk_arena *arena)
{
    const input_config *config = entry->value;
    bool batches = model->info.max_batch_size > 0;
    input->rank = (uint32_t)config->n_dims + batches;
    int64_t *dims = wk_arena_array(arena, (size_t)input->rank + 1, sizeof *dims);
    if (!dims)
        return wk_error_no_memory();
    dims[0] = 1;
    for (size_t i = 0; i < config->n_dims; i++)
        dims[i + batches] = config->dims[i];
    input->dims = dims;
    wk_shape shape = {.dims = dims, .rank = input->rank};
    input->port = (wk_port){
        .name = entry->key, .type = (wk_type)config->data_type, .outer = shape, .inner = shape};
    input->is_declared = wk_ports_find(&model->inputs, entry->key, 0) != NULL;
    if (!input->is_declared && !is_for_sequences(wk_model_config(model), entry->key))
        WK_LOG_WARNING("model '%s' has no input, control input or state '%s'; warm-up gives it to "
                       "the backend all the same",
                       model->info.name, entry->key);
    return wk_error_wrap(make_data(input, model, config, arena), "input '%s'", entry->key);
}

static wk_error *add_inputs(const wk_sample *sample, wk_request *request)
{
    const wk_sample_input *end = sample->inputs + sample->config->n_inputs;
    wk_input *added;
    for (const wk_sample_input *at = sample->inputs; at < end; at++) {
        if (!at->is_declared)
            continue;
        WK_TRY(wk_request_add_input(request, at->port.name, at->port.type, at->dims, at->rank));
        WK_TRY(wk_request_find_input(request, at->port.name, &added));
        WK_TRY(wk_input_append(added, at->data, (wk_memory){.size = at->size}));
    }
    WK_TRY(wk_request_validate(request));
    for (const wk_sample_input *at = sample->inputs; at < end; at++) {
        if (at->is_declared)
            continue;
        WK_TRY(wk_request_add_own_input(request, &at->port, at->dims, at->rank, &added));
        WK_TRY(wk_input_append(added, at->data, (wk_memory){.size = at->size}));
    }
    return NULL;
}

wk_error *wk_sample_request(const wk_sample *sample, wk_model *model, wk_request **out)
{
    WK_TRY(wk_request_new(wk_model_ref(model), out));
    (*out)->is_uncounted = true;
    wk_error *err = add_inputs(sample, *out);
    if (err) {
        wk_request_free(*out);
        *out = NULL;
    }
    return err;
}

/* Validation does not see the inputs that the model does not declare. */
static wk_error *check_own_strings(const wk_sample_input *input)
{
    uint64_t expected;
    if (input->is_declared || input->port.type != WK_TYPE_BYTES ||
        !wk_shape_elements(input->dims, input->rank, &expected))
        return NULL;
    uint64_t count = 0;
    wk_str rest = {input->data, input->size};
    for (wk_str element; wk_bytes_next(&rest, &element);)
        count++;
    if (count == expected && rest.len == 0)
        return NULL;
    return wk_errorf(WK_INVALID_ARG,
                     "expected %llu string elements for input '%s', got %llu and %zu more bytes: "
                     "each element is a 4-byte little-endian length, then the bytes",
                     (unsigned long long)expected, input->port.name, (unsigned long long)count,
                     rest.len);
}

static wk_error *build(wk_sample *sample, wk_model *model, wk_arena *arena)
{
    const Inference__ModelWarmup *config = sample->config;
    int32_t max_batch_size = model->info.max_batch_size;
    if (config->batch_size > (uint32_t)WK_MAX(max_batch_size, 1))
        return wk_errorf(WK_INVALID_ARG,
                         "batch_size is %u, but max_batch_size is %d; lower it to %d, and use "
                         "'count' for more runs",
                         config->batch_size, max_batch_size, WK_MAX(max_batch_size, 1));
    sample->inputs = wk_arena_array(arena, config->n_inputs, sizeof *sample->inputs);
    if (!sample->inputs)
        return wk_error_no_memory();
    for (size_t i = 0; i < config->n_inputs; i++) {
        WK_TRY(input_init(&sample->inputs[i], model, config->inputs[i], arena));
        WK_TRY(check_own_strings(&sample->inputs[i]));
    }
    wk_request *trial;
    wk_error *err = wk_sample_request(sample, model, &trial);
    if (!err)
        wk_request_free(trial);
    else if (max_batch_size > 0 && strstr(err->message, "unexpected shape"))
        err = wk_error_append(err, " A sample's dims leave it out.");
    return err;
}

wk_error *wk_sample_init(wk_sample *sample, wk_model *model, const Inference__ModelWarmup *config,
                         wk_arena *arena)
{
    sample->config = config;
    return wk_error_wrap(build(sample, model, arena), "warmup sample '%s'", config->name);
}
