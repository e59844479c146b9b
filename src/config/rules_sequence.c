/* rules_sequence.c: the rules on sequence_batching: its controls, strategy and states. */
#include "base/file.h"
#include "base/problems.h"
#include "config/internal.h"
#include "config/name_set.h"

#include <inttypes.h>

#define CORRID INFERENCE__MODEL_SEQUENCE_BATCHING__CONTROL__KIND__CONTROL_SEQUENCE_CORRID
#define VALUE_LISTS "'int32_false_true', 'fp32_false_true' %s 'bool_false_true'"

typedef Inference__ModelSequenceBatching sequence_batching;
typedef Inference__ModelSequenceBatching__Control sequence_control;
typedef Inference__ModelSequenceBatching__ControlInput control_input;
typedef Inference__ModelSequenceBatching__State sequence_state;
typedef Inference__ModelSequenceBatching__InitialState initial_state;

static const char *kind_name(const sequence_control *control)
{
    return wk_enum_name(&inference__model_sequence_batching__control__kind__descriptor,
                        control->kind);
}

static wk_error *check_id_control(const wk_config *config, const sequence_control *control)
{
    const char *model = config->model->name;
    if (control->n_int32_false_true || control->n_fp32_false_true || control->n_bool_false_true)
        return wk_config_fault(config, control, NULL,
                               "sequence batching must not specify either " VALUE_LISTS
                               " for %s for %s",
                               "or", kind_name(control), model);
    switch (control->data_type) {
    case INFERENCE__DATA_TYPE__TYPE_UINT64:
    case INFERENCE__DATA_TYPE__TYPE_INT64:
    case INFERENCE__DATA_TYPE__TYPE_UINT32:
    case INFERENCE__DATA_TYPE__TYPE_INT32:
    case INFERENCE__DATA_TYPE__TYPE_STRING:
        return NULL;
    default:
        return wk_config_fault(config, control, "data_type",
                               "unexpected data type for control %s for %s. Allowed data types are "
                               "TYPE_UINT64, TYPE_INT64, TYPE_UINT32, TYPE_INT32 and TYPE_STRING",
                               kind_name(control), model);
    }
}

static wk_error *check_flag_control(const wk_config *config, const sequence_control *control)
{
    const char *model = config->model->name;
    size_t ints = control->n_int32_false_true;
    size_t reals = control->n_fp32_false_true;
    size_t total = ints + reals + control->n_bool_false_true;
    if (!total)
        return wk_config_fault(config, control, NULL,
                               "sequence batching must specify either " VALUE_LISTS
                               " for %s for %s",
                               "or", kind_name(control), model);
    if (total != ints && total != reals && total != control->n_bool_false_true)
        return wk_config_fault(config, control, NULL,
                               "sequence batching specifies more than one from " VALUE_LISTS
                               " for %s for %s",
                               "and", kind_name(control), model);
    const char *list = ints ? "int32_false_true" : reals ? "fp32_false_true" : "bool_false_true";
    if (total != 2)
        return wk_config_fault(config, control, list,
                               "sequence batching control '%s' must have exactly 2 entries for %s "
                               "for %s; found %zu",
                               list, kind_name(control), model, total);
    return NULL;
}

static wk_error *check_control_input(const wk_config *config, const control_input *input,
                                     wk_name_set *names, unsigned *kinds_seen)
{
    const char *model = config->model->name;
    if (!*input->name)
        return wk_config_fault(config, input, "name",
                               "sequence batching control tensor must have a name for %s", model);
    if (!wk_name_set_add(names, input->name))
        return wk_config_fault(config, input, "name",
                               "sequence batching control tensor '%s' is specified for multiple "
                               "control kinds for %s",
                               input->name, model);
    for (size_t i = 0; i < input->n_control; i++) {
        const sequence_control *control = input->control[i];
        if (*kinds_seen & 1U << control->kind)
            return wk_config_fault(config, control, "kind",
                                   "sequence batching specifies multiple %s tensors for %s",
                                   kind_name(control), model);
        if (i > 0)
            return wk_config_fault(config, control, "kind",
                                   "sequence batching control tensor '%s' is specified for "
                                   "multiple control kinds for %s",
                                   input->name, model);
        *kinds_seen |= 1U << control->kind;
        WK_TRY(control->kind == CORRID ? check_id_control(config, control)
                                       : check_flag_control(config, control));
    }
    return NULL;
}

static wk_error *check_strategy(const wk_config *config, const sequence_batching *batching)
{
    if (batching->strategy_choice_case ==
        INFERENCE__MODEL_SEQUENCE_BATCHING__STRATEGY_CHOICE_OLDEST)
        return wk_config_check_preferred_sizes(
            config, batching->oldest, batching->oldest->preferred_batch_size,
            batching->oldest->n_preferred_batch_size, "sequence batching preferred batch size");
    if (batching->strategy_choice_case !=
        INFERENCE__MODEL_SEQUENCE_BATCHING__STRATEGY_CHOICE_DIRECT)
        return NULL;
    float utilization = batching->direct->minimum_slot_utilization;
    if (utilization >= 0 && utilization <= 1)
        return NULL;
    return wk_config_fault(config, batching->direct, "minimum_slot_utilization",
                           "sequence batching minimum slot utilization must be in range (0.0, 1.0] "
                           "for %s",
                           config->model->name);
}

static wk_error *check_initial_dims(const wk_config *config, const sequence_state *state,
                                    const initial_state *initial)
{
    if (initial->n_dims != state->n_dims)
        return wk_config_fault(config, initial, "dims",
                               "Number of dimensions in 'initial_state' doesn't match the size of "
                               "'state' dimensions for state input '%s'. %zu != %zu",
                               state->input_name, initial->n_dims, state->n_dims);
    for (size_t i = 0; i < state->n_dims; i++) {
        if (initial->dims[i] < 0)
            return wk_config_fault(config, initial, "dims",
                                   "'initial_state' field for state input name '%s' contains "
                                   "variable dimensions.",
                                   state->input_name);
        if (state->dims[i] != -1 && state->dims[i] != initial->dims[i])
            return wk_config_fault(config, initial, "dims",
                                   "'initial_state' dim for input name '%s' doesn't match 'state' "
                                   "dim description. %" PRId64 " != %" PRId64,
                                   state->input_name, initial->dims[i], state->dims[i]);
    }
    return NULL;
}

static wk_error *check_initial_state(const wk_config *config, const sequence_state *state)
{
    if (state->n_initial_state > 1)
        return wk_config_fault(config, state->initial_state[1], NULL,
                               "initial_state field for state input '%s' must contain exactly one "
                               "or zero element. Found '%zu' elements.",
                               state->input_name, state->n_initial_state);
    const initial_state *initial = state->initial_state[0];
    if (initial->data_type != state->data_type)
        return wk_config_fault(config, initial, "data_type",
                               "The data type used for 'initial_state' field of state '%s' does "
                               "not match the state data type.",
                               state->input_name);
    if (!*initial->name)
        return wk_config_fault(config, initial, "name",
                               "Field 'name' must be set when using initial_state for state input "
                               "'%s'.",
                               state->input_name);
    WK_TRY(check_initial_dims(config, state, initial));
    if (!initial->state_data_case)
        return wk_config_fault(config, initial, NULL,
                               "initial_state setting expects state'%s' to have state_data set; "
                               "give zero_data or data_file",
                               state->input_name);
    if (initial->state_data_case ==
            INFERENCE__MODEL_SEQUENCE_BATCHING__INITIAL_STATE__STATE_DATA_DATA_FILE &&
        (!*initial->data_file || wk_path_climbs_out(initial->data_file)))
        return wk_config_fault(config, initial, "data_file",
                               "data_file '%s' of state '%s' is not a file in the model's folder "
                               "initial_state",
                               initial->data_file, state->input_name);
    return NULL;
}

static wk_error *check_state_names(const wk_config *config, const sequence_state *state,
                                   wk_name_set *inputs, wk_name_set *outputs)
{
    if (!*state->input_name || !*state->output_name)
        return wk_config_fault(config, state, NULL,
                               "a state of %s needs both input_name and output_name",
                               config->model->name);
    if (!wk_name_set_add(inputs, state->input_name))
        return wk_config_fault(config, state, "input_name",
                               "State input name '%s' specified more than once. Each state and "
                               "each control input needs a name of its own",
                               state->input_name);
    if (!wk_name_set_add(outputs, state->output_name))
        return wk_config_fault(config, state, "output_name",
                               "State output name '%s' specified more than once.",
                               state->output_name);
    return NULL;
}

static wk_error *check_state(const wk_config *config, const sequence_state *state)
{
    if (state->data_type == INFERENCE__DATA_TYPE__TYPE_INVALID)
        return wk_config_fault(config, state, "data_type", "state '%s' must specify 'data_type'",
                               state->input_name);
    for (size_t i = 0; i < state->n_dims; i++)
        if (state->dims[i] < -1)
            return wk_config_fault(config, state, "dims",
                                   "state '%s' has the dimension %" PRId64
                                   "; expected a size, or -1 for one that varies",
                                   state->input_name, state->dims[i]);
    if (state->use_growable_memory && !state->use_same_buffer_for_input_output)
        return wk_config_fault(config, state, "use_growable_memory",
                               "state '%s' sets use_growable_memory, which also needs "
                               "use_same_buffer_for_input_output",
                               state->input_name);
    return state->n_initial_state ? check_initial_state(config, state) : NULL;
}

wk_error *wk_config_check_sequences(const wk_config *config, wk_arena *scratch)
{
    const sequence_batching *batching = config->model->sequence_batching;
    wk_name_set inputs;
    wk_name_set outputs;
    if (!wk_name_set_init(&inputs, scratch, batching->n_control_input + batching->n_state) ||
        !wk_name_set_init(&outputs, scratch, batching->n_state))
        return wk_error_no_memory();
    unsigned kinds_seen = 0;
    for (size_t i = 0; i < batching->n_control_input; i++)
        WK_CHECK(check_control_input(config, batching->control_input[i], &inputs, &kinds_seen));
    WK_CHECK(check_strategy(config, batching));
    for (size_t i = 0; i < batching->n_state; i++) {
        WK_CHECK(check_state_names(config, batching->state[i], &inputs, &outputs));
        WK_CHECK(check_state(config, batching->state[i]));
    }
    return NULL;
}
