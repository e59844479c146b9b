/* call_request.c: describes a call's request to the server; see call.h. */
#include "frontend/call_state.h"

#include "frontend/arguments.h"
#include "frontend/operations.h"
#include "net/limits.h"

#include <inttypes.h>

#define RESERVED_PREFIX WK_STR("triton_")

static wk_error *count_one(uint32_t *count, size_t limit, const char *what)
{
    if (*count == limit)
        return wk_errorf(WK_INVALID_ARG, "a request may have at most %zu %s", limit, what);
    ++*count;
    return NULL;
}

static WK_COLD void note_version(const wk_call_state *state)
{
    char digits[WK_DECIMAL_MAX];
    char *end = wk_print_i64(digits, state->model->version);
    wk_visit_note(state->visit, WK_VISIT_VERSION, (wk_str){digits, (size_t)(end - digits)});
}

wk_error *wk_call_open(wk_call *call, wk_str model, wk_str version)
{
    wk_call_state *state = &call->state;
    const char *name;
    int64_t number;
    TRITONSERVER_InferenceRequest *request;
    wk_visit_note(state->visit, WK_VISIT_VERSION, version);
    WK_TRY(wk_version_parse(version, &number));
    WK_TRY(wk_argument_text(&call->arena, "model name", model, &name));
    wk_error *err = state->cold.wait ? wk_call_take_loaded(call, &request)
                                     : wk_api(TRITONSERVER_InferenceRequestNew(
                                           &request, state->frontend->server, name, number));
    if (err && state->frontend->loads_on_demand) {
        state->cold.name = name;
        state->cold.version = number;
    }
    WK_TRY(err);
    state->request = request;
    state->model = WHELK_InferenceRequestModel(request);
    if (state->visit)
        note_version(state);
    state->wanted.batched = state->model->max_batch_size > 0;
    return NULL;
}

const WHELK_ModelInfo *wk_call_model(const wk_call *call)
{
    return call->state.model;
}

wk_error *wk_call_set_id(wk_call *call, wk_str id)
{
    const char *text;
    WK_TRY(wk_argument_text(&call->arena, "request id", id, &text));
    call->state.id = (wk_str){text, id.len};
    wk_visit_note(call->state.visit, WK_VISIT_ID, id);
    return wk_api(TRITONSERVER_InferenceRequestSetId(call->state.request, text));
}

/* ---- Parameters ---- */

static wk_error *wrong_value(const wk_parameter *parameter, const char *expected)
{
    wk_error *err = wk_errorf(WK_INVALID_ARG, "Unable to parse '%.*s': expected %s, found ",
                              WK_STR_ARG(parameter->name), expected);
    switch (parameter->type) {
    case WK_PARAMETER_BOOL:
        return wk_error_append(err, "%s", parameter->as_bool ? "true" : "false");
    case WK_PARAMETER_INT:
        return wk_error_append(err, "%" PRId64, parameter->as_int);
    case WK_PARAMETER_UINT:
        return wk_error_append(err, "%" PRIu64, parameter->as_uint);
    case WK_PARAMETER_DOUBLE:
        return wk_error_append(err, "the floating-point number %g", parameter->as_double);
    default:
        return wk_error_append(err, "the string \"%.*s\"", WK_STR_ARG(parameter->as_string));
    }
}

/* If so, as_uint holds the value. */
static bool is_unsigned(const wk_parameter *parameter)
{
    return parameter->type == WK_PARAMETER_UINT ||
           (parameter->type == WK_PARAMETER_INT && parameter->as_int >= 0);
}

static wk_error *set_sequence_id(wk_call *call, const wk_parameter *parameter)
{
    TRITONSERVER_InferenceRequest *request = call->state.request;
    call->state.has_sequence_id =
        parameter->type == WK_PARAMETER_STRING ? parameter->as_string.len : parameter->as_uint;
    if (is_unsigned(parameter))
        return wk_api(TRITONSERVER_InferenceRequestSetCorrelationId(request, parameter->as_uint));
    if (parameter->type != WK_PARAMETER_STRING)
        return wrong_value(parameter, "an unsigned integer or a string");
    const char *id;
    WK_TRY(wk_argument_text(&call->arena, "sequence_id", parameter->as_string, &id));
    return wk_api(TRITONSERVER_InferenceRequestSetCorrelationIdString(request, id));
}

static wk_error *set_flag(wk_call *call, const wk_parameter *parameter, uint32_t flag)
{
    if (parameter->type != WK_PARAMETER_BOOL)
        return wrong_value(parameter, "true or false");
    if (parameter->as_bool)
        call->state.flags |= flag;
    return NULL;
}

static wk_error *set_sequence_start(wk_call *call, const wk_parameter *parameter)
{
    return set_flag(call, parameter, TRITONSERVER_REQUEST_FLAG_SEQUENCE_START);
}

static wk_error *set_sequence_end(wk_call *call, const wk_parameter *parameter)
{
    return set_flag(call, parameter, TRITONSERVER_REQUEST_FLAG_SEQUENCE_END);
}

static wk_error *set_priority(wk_call *call, const wk_parameter *parameter)
{
    if (!is_unsigned(parameter))
        return wrong_value(parameter, "an unsigned integer");
    return wk_api(
        TRITONSERVER_InferenceRequestSetPriorityUInt64(call->state.request, parameter->as_uint));
}

static wk_error *set_timeout(wk_call *call, const wk_parameter *parameter)
{
    if (!is_unsigned(parameter))
        return wrong_value(parameter, "an unsigned integer, in microseconds");
    return wk_api(TRITONSERVER_InferenceRequestSetTimeoutMicroseconds(call->state.request,
                                                                      parameter->as_uint));
}

wk_error *wk_call_set_deadline(wk_call *call, uint64_t deadline_us)
{
    wk_call_state *state = &call->state;
    state->deadline_us =
        WK_MIN(WK_MAX(deadline_us, 1), state->deadline_us ? state->deadline_us : UINT64_MAX);
    return wk_api(
        WHELK_InferenceRequestSetDeadlineMicroseconds(state->request, state->deadline_us));
}

static wk_error *set_deadline(wk_call *call, const wk_parameter *parameter)
{
    if (!is_unsigned(parameter))
        return wrong_value(parameter, "an unsigned integer, in microseconds");
    return parameter->as_uint ? wk_call_set_deadline(call, parameter->as_uint) : NULL;
}

typedef struct {
    const char *name;
    wk_error *(*set)(wk_call *call, const wk_parameter *parameter); /* NULL: the backend's */
} reserved_name;

/* Names that no header may be forwarded under. */
static const reserved_name reserved_names[] = {
    {.name = "sequence_id", .set = set_sequence_id},
    {.name = "sequence_start", .set = set_sequence_start},
    {.name = "sequence_end", .set = set_sequence_end},
    {.name = "priority", .set = set_priority},
    {.name = "timeout", .set = set_timeout},
    {.name = "whelk.deadline_us", .set = set_deadline},
    {.name = "binary_data_output"},
    {.name = "headers"},
};

static const reserved_name *find_reserved(wk_str name)
{
    for (size_t i = 0; i < WK_COUNT_OF(reserved_names); i++)
        if (wk_str_eq(name, wk_str_of(reserved_names[i].name)))
            return &reserved_names[i];
    return NULL;
}

static wk_error *pass_to_backend(wk_call *call, const wk_parameter *parameter)
{
    TRITONSERVER_InferenceRequest *request = call->state.request;
    const char *name;
    const char *text;
    WK_TRY(count_one(&call->state.parameter_count, wk_limits.parameters, "parameters"));
    WK_TRY(wk_argument_text(&call->arena, "parameter name", parameter->name, &name));
    switch (parameter->type) {
    case WK_PARAMETER_BOOL:
        return wk_api(
            TRITONSERVER_InferenceRequestSetBoolParameter(request, name, parameter->as_bool));
    case WK_PARAMETER_DOUBLE:
        return wk_api(
            TRITONSERVER_InferenceRequestSetDoubleParameter(request, name, parameter->as_double));
    case WK_PARAMETER_STRING:
        WK_TRY(
            wk_error_wrap(wk_argument_text(&call->arena, "its value", parameter->as_string, &text),
                          "parameter '%.*s'", WK_STR_ARG(parameter->name)));
        return wk_api(TRITONSERVER_InferenceRequestSetStringParameter(request, name, text));
    default:
        if (parameter->type == WK_PARAMETER_UINT && parameter->as_uint > INT64_MAX)
            return wrong_value(parameter, "an integer that fits INT64");
        return wk_api(
            TRITONSERVER_InferenceRequestSetIntParameter(request, name, parameter->as_int));
    }
}

wk_error *wk_call_set_parameter(wk_call *call, const wk_parameter *parameter)
{
    const reserved_name *reserved = find_reserved(parameter->name);
    if (reserved && reserved->set)
        return reserved->set(call, parameter);
    if (wk_str_starts(parameter->name, RESERVED_PREFIX))
        return wk_errorf(WK_INVALID_ARG,
                         "parameter keys starting with 'triton_' are reserved for Triton usage and "
                         "should not be specified. Rename '%.*s'.",
                         WK_STR_ARG(parameter->name));
    return pass_to_backend(call, parameter);
}

bool wk_call_has_sequence(const wk_call *call)
{
    return call->state.has_sequence_id;
}

wk_error *wk_call_forward_header(wk_call *call, const wk_forward *forward, wk_str name,
                                 wk_str value)
{
    const char *text;
    WK_TRY(wk_argument_text(&call->arena, "header name", name, &text));
    if (!wk_forward_matches(forward, text))
        return NULL;
    if (find_reserved(name) || wk_str_starts(name, RESERVED_PREFIX))
        return wk_errorf(WK_INVALID_ARG,
                         "Header '%.*s' is reserved for Triton usage and cannot be forwarded.",
                         WK_STR_ARG(name));
    return pass_to_backend(
        call, &(wk_parameter){.name = name, .type = WK_PARAMETER_STRING, .as_string = value});
}

/* ---- Tensors ---- */

static wk_error *align(wk_call *call, wk_type type, wk_str *data)
{
    uintptr_t element_size = wk_type_size(type);
    if (data->len == 0 || element_size == 0 || ((uintptr_t)data->ptr & (element_size - 1)) == 0)
        return NULL;
    char *copy;
    WK_TRY(wk_call_alloc(call, data->len, &copy));
    data->ptr = memcpy(copy, data->ptr, data->len);
    return NULL;
}

static wk_error *add_input(wk_call *call, wk_str name, wk_type type, const int64_t *shape,
                           size_t rank, wk_str data, TRITONSERVER_MemoryType memory, int64_t gpu)
{
    TRITONSERVER_InferenceRequest *request = call->state.request;
    const char *text;
    WK_TRY(count_one(&call->state.input_count, wk_limits.tensors, "inputs"));
    WK_TRY(wk_argument_text(&call->arena, "input name", name, &text));
    if (rank > wk_limits.dimensions)
        return wk_errorf(WK_INVALID_ARG,
                         "invalid shape for input '%.*s': it has %zu dimensions, and at most %zu "
                         "are allowed",
                         WK_STR_ARG(name), rank, wk_limits.dimensions);
    if (memory != TRITONSERVER_MEMORY_GPU)
        WK_TRY(align(call, type, &data));
    WK_TRY(wk_api(TRITONSERVER_InferenceRequestAddInput(request, text, (TRITONSERVER_DataType)type,
                                                        shape, rank)));
    return wk_api(TRITONSERVER_InferenceRequestAppendInputData(
        request, text, data.len ? data.ptr : NULL, data.len, memory, gpu));
}

wk_error *wk_call_add_input(wk_call *call, wk_str name, wk_type type, const int64_t *shape,
                            size_t rank, wk_str data)
{
    return add_input(call, name, type, shape, rank, data, TRITONSERVER_MEMORY_CPU, 0);
}

wk_error *wk_call_add_gpu_input(wk_call *call, wk_str name, wk_type type, const int64_t *shape,
                                size_t rank, const wk_shm_span *span)
{
    return add_input(call, name, type, shape, rank, (wk_str){span->data, span->size},
                     TRITONSERVER_MEMORY_GPU, span->gpu);
}

wk_error *wk_call_add_output(wk_call *call, wk_str name, wk_output_options options)
{
    wk_call_state *state = &call->state;
    const char *text;
    WK_TRY(count_one(&state->output_count, wk_limits.tensors, "outputs"));
    WK_TRY(wk_argument_text(&call->arena, "output name", name, &text));
    wk_wanted_output *output = wk_arena_alloc(&call->arena, sizeof *output);
    if (!output)
        return wk_error_no_memory();
    *output = (wk_wanted_output){.name = {text, name.len}, .options = options};
    if (state->last_wanted)
        state->last_wanted->next = output;
    else
        state->wanted.named = output;
    state->last_wanted = output;
    return wk_api(TRITONSERVER_InferenceRequestAddRequestedOutput(state->request, text));
}

void wk_call_set_binary_default(wk_call *call, bool binary)
{
    call->state.wanted.others.binary = binary;
}
