/* controls.c: see controls.h. Values are little-endian, so a narrow one is the start of a wide one.
 */
#include "sequence/controls.h"

#include "model/model.h"

#include <inttypes.h>

#define KIND(name) INFERENCE__MODEL_SEQUENCE_BATCHING__CONTROL__KIND__CONTROL_SEQUENCE_##name

static const int64_t ones[] = {1, 1};

static void read_control(wk_control *control, const char *name,
                         const Inference__ModelSequenceBatching__Control *config)
{
    control->port = (wk_port){.name = name, .type = (wk_type)config->data_type};
    if (config->n_int32_false_true) {
        control->port.type = WK_TYPE_INT32;
        memcpy(control->values, config->int32_false_true, sizeof control->values);
    } else if (config->n_fp32_false_true) {
        control->port.type = WK_TYPE_FP32;
        memcpy(control->values, config->fp32_false_true, sizeof control->values);
    } else if (config->n_bool_false_true) {
        control->port.type = WK_TYPE_BOOL;
        control->values[0] = config->bool_false_true[0] != 0;
        control->values[1] = config->bool_false_true[1] != 0;
    }
}

void wk_controls_init(wk_controls *controls, const wk_model *model)
{
    const Inference__ModelSequenceBatching *config = wk_model_config(model)->sequence_batching;
    *controls = (wk_controls){.rank = model->info.max_batch_size > 0 ? 2 : 1};
    wk_control *by_kind[] = {[KIND(START)] = &controls->start,
                             [KIND(READY)] = &controls->ready,
                             [KIND(END)] = &controls->end,
                             [KIND(CORRID)] = &controls->id};
    for (size_t i = 0; i < config->n_control_input; i++) {
        const Inference__ModelSequenceBatching__ControlInput *input = config->control_input[i];
        if (input->n_control)
            read_control(by_kind[input->control[0]->kind], input->name, input->control[0]);
    }
}

bool wk_controls_have(const wk_controls *controls, const char *name)
{
    const wk_control *all[] = {&controls->start, &controls->end, &controls->ready, &controls->id};
    for (size_t i = 0; i < WK_COUNT_OF(all); i++)
        if (all[i]->port.name && strcmp(all[i]->port.name, name) == 0)
            return true;
    return false;
}

wk_error *wk_controls_check_id(const wk_controls *controls, const wk_request *request)
{
    const wk_port *port = &controls->id.port;
    const char *model = request->model->info.name;
    bool is_text = request->has_text_correlation;
    if (!port->name)
        return NULL;
    if (is_text != (port->type == WK_TYPE_BYTES))
        return wk_request_errorf(
            request, WK_INVALID_ARG,
            "sequence batching control '%s' data-type is '%s', but model '%s' expects '%s': send "
            "sequence_id as a %s",
            port->name, wk_type_name(is_text ? WK_TYPE_BYTES : WK_TYPE_UINT64), model,
            wk_type_name(port->type), is_text ? "number" : "string");
    if (wk_type_size(port->type) == sizeof(uint32_t) && request->correlation_id > UINT32_MAX)
        return wk_request_errorf(request, WK_INVALID_ARG,
                                 "sequence_id %" PRIu64 " does not fit the %s control '%s' of "
                                 "model '%s': use one up to %" PRIu32,
                                 request->correlation_id, wk_type_name(port->type), port->name,
                                 model, UINT32_MAX);
    return NULL;
}

bool wk_request_has_own_input(const wk_request *request, const char *name)
{
    for (uint32_t i = 1; i <= request->submission.added_input_count; i++)
        if (strcmp(request->inputs[request->input_count - i]->name, name) == 0)
            return true;
    return false;
}

static bool is_wanted(const wk_control *control, const wk_request *request)
{
    return control->port.name && !wk_request_has_own_input(request, control->port.name);
}

static wk_error *add_flag(const wk_controls *controls, const wk_control *control,
                          wk_request *request, bool value)
{
    if (!is_wanted(control, request))
        return NULL;
    wk_input *input;
    WK_TRY(wk_request_add_own_input(request, &control->port, ones, controls->rank, &input));
    return wk_input_append(input, &control->values[value],
                           (wk_memory){.size = wk_type_size(input->type)});
}

static wk_error *add_id(const wk_controls *controls, wk_request *request)
{
    if (!is_wanted(&controls->id, request))
        return NULL;
    wk_input *input;
    WK_TRY(wk_request_add_own_input(request, &controls->id.port, ones, controls->rank, &input));
    if (input->type != WK_TYPE_BYTES)
        return wk_input_append(input, &request->correlation_id,
                               (wk_memory){.size = wk_type_size(input->type)});

    /* In one buffer, since many backends read only a control's first. */
    wk_str text = wk_str_of(wk_text_slot_get(&request->correlation_text));
    uint32_t length = (uint32_t)text.len;
    char *element = wk_arena_alloc(&input->arena, sizeof length + length);
    if (!element)
        return wk_error_no_memory();
    memcpy(element, &length, sizeof length);
    memcpy(element + sizeof length, text.ptr, length);
    return wk_input_append(input, element, (wk_memory){.size = sizeof length + length});
}

wk_error *wk_controls_add(const wk_controls *controls, wk_request *request)
{
    WK_TRY(add_flag(controls, &controls->start, request,
                    request->flags & TRITONSERVER_REQUEST_FLAG_SEQUENCE_START));
    WK_TRY(add_flag(controls, &controls->end, request,
                    request->flags & TRITONSERVER_REQUEST_FLAG_SEQUENCE_END));
    WK_TRY(add_flag(controls, &controls->ready, request, !request->is_filler));
    return add_id(controls, request);
}
