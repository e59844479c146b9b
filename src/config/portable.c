/* portable.c: see portable.h. */
#include "config/portable.h"

#include "config/internal.h"
#include "config/text_lexer.h"

#define START INFERENCE__MODEL_SEQUENCE_BATCHING__CONTROL__KIND__CONTROL_SEQUENCE_START
#define DATA_FILE INFERENCE__MODEL_SEQUENCE_BATCHING__INITIAL_STATE__STATE_DATA_DATA_FILE

typedef Inference__ModelSequenceBatching__State sequence_state;

static wk_error *check_encoding(const wk_config *config)
{
    if (!config->source.path)
        return NULL;
    wk_lexer lexer = {.source = &config->source};
    if (config->source.oddity)
        return wk_lexer_error(
            &lexer, 0,
            "the file was saved %s, which whelk reads and Triton refuses; save it "
            "as plain UTF-8 to suit both",
            config->source.oddity);
    do
        WK_TRY(wk_lexer_next(&lexer));
    while (lexer.token.kind != WK_TOKEN_END && !lexer.odd_space);
    if (!lexer.odd_space)
        return NULL;
    return wk_lexer_error(&lexer, lexer.odd_space - 1,
                          "this space is not a plain one, which whelk reads and Triton refuses; "
                          "type it anew to suit both");
}

static bool tells_start(const Inference__ModelSequenceBatching *batching)
{
    for (size_t i = 0; i < batching->n_control_input; i++)
        for (size_t j = 0; j < batching->control_input[i]->n_control; j++)
            if (batching->control_input[i]->control[j]->kind == START)
                return true;
    return false;
}

static wk_error *check_memory(const wk_config *config, const sequence_state *state)
{
    if (!state->use_growable_memory)
        return NULL;
    return wk_config_fault(config, state, "use_growable_memory",
                           "state '%s' grows in host memory, while Triton has use_growable_memory "
                           "only on a GPU; leave it out to suit both",
                           state->input_name);
}

static wk_error *check_first_value(const wk_config *config, const sequence_state *state)
{
    bool is_text = state->data_type == INFERENCE__DATA_TYPE__TYPE_STRING;
    if (!state->n_initial_state && !is_text && !tells_start(config->model->sequence_batching))
        return wk_config_fault(config, state, NULL,
                               "state '%s' starts as zeros, and in Triton as uninitialised memory; "
                               "give it an initial_state with zero_data: true to suit both",
                               state->input_name);
    if (state->n_initial_state && is_text && state->initial_state[0]->state_data_case == DATA_FILE)
        return wk_config_fault(config, state->initial_state[0], "data_file",
                               "state '%s' starts with the strings of its data_file, and in Triton "
                               "with empty ones",
                               state->input_name);
    return NULL;
}

static wk_error *check_first_shape(const wk_config *config, const sequence_state *state)
{
    if (!state->n_initial_state || state->initial_state[0]->n_dims != state->n_dims)
        return NULL;
    for (size_t i = 0; i < state->n_dims; i++)
        if (state->dims[i] == -1 && state->initial_state[0]->dims[i] != 1)
            return wk_config_fault(config, state->initial_state[0], "dims",
                                   "state '%s' starts with these dims, and in Triton with 1 for "
                                   "each -1 of its own",
                                   state->input_name);
    return NULL;
}

void wk_config_list_differences(const wk_config *config, wk_difference_taker *take, void *taker)
{
    static wk_error *(*const checks[])(const wk_config *, const sequence_state *) = {
        check_memory, check_first_value, check_first_shape};
    wk_error *difference = check_encoding(config);
    if (difference)
        take(taker, difference);
    const Inference__ModelConfig *model = config->model;
    if (model->scheduling_choice_case !=
        INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_SEQUENCE_BATCHING)
        return;
    for (size_t i = 0; i < model->sequence_batching->n_state; i++) {
        for (size_t j = 0; j < WK_COUNT_OF(checks); j++) {
            difference = checks[j](config, model->sequence_batching->state[i]);
            if (difference)
                take(taker, difference);
        }
    }
}
