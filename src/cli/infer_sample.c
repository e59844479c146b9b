/* infer_sample.c: the smallest request that a model's config allows. Its values are zeros, which
 * also suit indexes, and "0" for strings, which also suits a model that parses them. */
#include "cli/infer.h"

#include <inttypes.h>

#define MAX_VALUES (UINT64_C(1) << 27) /* of one input */
#define MAX_NESTING 16                 /* of ensembles */
#define CORRID INFERENCE__MODEL_SEQUENCE_BATCHING__CONTROL__KIND__CONTROL_SEQUENCE_CORRID

typedef struct {
    int64_t *dims; /* NULL for an input that is left out */
    size_t rank;
    uint64_t count;
    bool is_given;
} sample_shape;

typedef struct {
    wk_client *client;
    wk_arena *arena;
    const Inference__ModelConfig *config;
    sample_shape *shapes; /* by input */
    int64_t batch_size;
    const char *sequence_id; /* as JSON; NULL unless the model or a member of it takes sequences */
} sample;

static void note_sequences(sample *s, const Inference__ModelSequenceBatching *batching)
{
    if (!s->sequence_id)
        s->sequence_id = "1";
    for (size_t i = 0; i < batching->n_control_input; i++)
        for (size_t j = 0; j < batching->control_input[i]->n_control; j++)
            if (batching->control_input[i]->control[j]->kind == CORRID &&
                batching->control_input[i]->control[j]->data_type ==
                    INFERENCE__DATA_TYPE__TYPE_STRING)
                s->sequence_id = "\"1\"";
}

static void find_sequences(sample *s, const Inference__ModelConfig *config, unsigned depth)
{
    if (config->scheduling_choice_case ==
        INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_SEQUENCE_BATCHING)
        note_sequences(s, config->sequence_batching);
    if (depth == MAX_NESTING || config->scheduling_choice_case !=
                                    INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_ENSEMBLE_SCHEDULING)
        return;
    for (size_t i = 0; i < config->ensemble_scheduling->n_step; i++) {
        const Inference__ModelEnsembling__Step *step = config->ensemble_scheduling->step[i];
        char version[WK_DECIMAL_MAX + 1] = "";
        if (step->model_version >= 0)
            *wk_print_i64(version, step->model_version) = '\0';
        const Inference__ModelConfig *member;
        wk_error *err = wk_client_model_config(
            s->client, (wk_model_name){step->model_name, version}, s->arena, &member);
        if (err)
            wk_terminal_note("cannot tell whether '%s' takes sequences: %s", step->model_name,
                             err->message);
        else
            find_sequences(s, member, depth + 1);
        wk_error_free(err);
    }
}

/* The input's whole shape, with -1 for each size that is free. */
static wk_error *start_shape(sample *s, size_t index)
{
    const Inference__ModelInput *input = s->config->input[index];
    size_t batch = s->config->max_batch_size > 0;
    int64_t *dims = wk_arena_array(s->arena, input->n_dims + 1, sizeof *dims);
    if (!dims)
        return wk_error_no_memory();
    dims[0] = -1;
    for (size_t i = 0; i < input->n_dims; i++)
        dims[batch + i] = input->dims[i];
    s->shapes[index] = (sample_shape){.dims = dims, .rank = batch + input->n_dims};
    return NULL;
}

static wk_error *unknown_input(const sample *s, wk_str name)
{
    wk_error *err = wk_errorf(WK_INVALID_ARG, "model '%s' has no input '%.*s'; it has",
                              s->config->name, WK_STR_ARG(name));
    for (size_t i = 0; i < s->config->n_input; i++)
        err = wk_error_append(err, "%s '%s'", i ? "," : "", s->config->input[i]->name);
    return s->config->n_input ? err : wk_error_append(err, " none");
}

static wk_error *take_shape(sample *s, const char *text)
{
    const char *equals = strrchr(text, '=');
    if (!equals)
        return wk_errorf(WK_INVALID_ARG, "expected NAME=SIZE,SIZE,..., got '%s'", text);
    wk_str name = {text, (size_t)(equals - text)};
    size_t index = 0;
    while (index < s->config->n_input && !wk_str_eq(name, wk_str_of(s->config->input[index]->name)))
        index++;
    if (index == s->config->n_input)
        return unknown_input(s, name);

    WK_TRY(start_shape(s, index));
    sample_shape *shape = &s->shapes[index];
    wk_shape_string allowed = wk_shape_text(shape->dims, shape->rank);
    wk_str rest = wk_str_of(equals + 1);
    bool fits = true;
    for (size_t i = 0; fits && i < shape->rank; i++) {
        int64_t size = 0;
        fits = wk_str_to_i64(wk_str_cut(&rest, ','), &size) && size >= 0 &&
               (shape->dims[i] == -1 || shape->dims[i] == size);
        shape->dims[i] = size;
    }
    if (!fits || rest.len)
        return wk_errorf(WK_INVALID_ARG, "input '%.*s' has the shape %s, which '%s' does not fit",
                         WK_STR_ARG(name), allowed.text, equals + 1);
    shape->is_given = true;
    if (s->config->max_batch_size <= 0)
        return NULL;
    if (shape->dims[0] > s->config->max_batch_size ||
        (s->batch_size >= 0 && s->batch_size != shape->dims[0]))
        return wk_errorf(WK_INVALID_ARG,
                         "the first size is the batch, which is the same for all inputs and at "
                         "most %d; got '%s'",
                         s->config->max_batch_size, text);
    s->batch_size = shape->dims[0];
    return NULL;
}

static wk_error *finish_shape(sample *s, size_t index, bool has_required)
{
    const Inference__ModelInput *input = s->config->input[index];
    sample_shape *shape = &s->shapes[index];
    if (!shape->is_given && input->optional && has_required) {
        wk_terminal_note("the optional input '%s' is left out; --shape adds it", input->name);
        return NULL;
    }
    if (!shape->is_given)
        WK_TRY(start_shape(s, index));
    if (s->config->max_batch_size > 0 && s->batch_size >= 0)
        shape->dims[0] = s->batch_size;
    for (size_t i = 0; i < shape->rank; i++)
        if (shape->dims[i] == -1)
            shape->dims[i] = 1;
    if (wk_shape_elements(shape->dims, shape->rank, &shape->count) && shape->count <= MAX_VALUES)
        return NULL;
    return wk_errorf(WK_INVALID_ARG,
                     "input '%s' of shape %s is too large for a sample: send it as a .npy file",
                     input->name, wk_shape_text(shape->dims, shape->rank).text);
}

static void add_input(const Inference__ModelInput *input, const sample_shape *shape, wk_buf *out)
{
    wk_type type = (wk_type)input->data_type;
    const char *zero = type == WK_TYPE_BOOL ? "false" : type == WK_TYPE_BYTES ? "\"0\"" : "0";
    wk_buf_add_text(out, "    {\"name\": ");
    wk_buf_add_json_string(out, wk_str_of(input->name));
    wk_buf_addf(out, ", \"datatype\": \"%s\", \"shape\": [", wk_type_name(type));
    for (size_t i = 0; i < shape->rank; i++)
        wk_buf_addf(out, "%s%" PRId64, i ? ", " : "", shape->dims[i]);
    wk_buf_add_text(out, "], \"data\": [");
    for (uint64_t i = 0; i < shape->count; i++) {
        wk_buf_add_text(out, i ? ", " : "");
        wk_buf_add_text(out, zero);
    }
    wk_buf_add_text(out, "]}");
}

static wk_error *print(const sample *s)
{
    wk_buf text = {0};
    wk_buf_add_text(&text, "{\n");
    if (s->sequence_id)
        wk_buf_addf(&text,
                    "  \"parameters\": {\"sequence_id\": %s, \"sequence_start\": true, "
                    "\"sequence_end\": true},\n",
                    s->sequence_id);
    wk_buf_add_text(&text, "  \"inputs\": [");
    for (size_t i = 0, count = 0; i < s->config->n_input; i++) {
        if (!s->shapes[i].dims)
            continue;
        wk_buf_add_text(&text, count++ ? ",\n" : "\n");
        add_input(s->config->input[i], &s->shapes[i], &text);
    }
    wk_buf_add_text(&text, "\n  ]\n}");
    wk_error *err = text.failed ? wk_error_no_memory() : NULL;
    if (!err)
        wk_terminal_print_json(stdout, wk_buf_str(&text));
    wk_buf_fini(&text);
    return err;
}

wk_error *wk_sample_print(wk_client *client, wk_model_name model, const char *const *shapes,
                          size_t shape_count, wk_arena *arena)
{
    sample s = {.client = client, .arena = arena, .batch_size = -1};
    WK_TRY(wk_client_model_config(client, model, arena, &s.config));
    s.shapes = wk_arena_array(arena, s.config->n_input, sizeof *s.shapes);
    if (!s.shapes)
        return wk_error_no_memory();
    for (size_t i = 0; i < shape_count; i++)
        WK_TRY(wk_error_wrap(take_shape(&s, shapes[i]), "--shape"));
    bool has_required = shape_count > 0;
    for (size_t i = 0; i < s.config->n_input; i++)
        has_required |= !s.config->input[i]->optional;
    for (size_t i = 0; i < s.config->n_input; i++)
        WK_TRY(finish_shape(&s, i, has_required));
    find_sequences(&s, s.config, 0);
    if (s.config->model_transaction_policy && s.config->model_transaction_policy->decoupled)
        wk_terminal_note("model '%s' is decoupled: it answers only on a stream, which whelk infer "
                         "does not open",
                         model.name);
    return print(&s);
}
