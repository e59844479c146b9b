/* runner.c: passes a batch's tensors to the engine where they lie.
 *
 * The engine's request keeps each tensor until it is given another, and giving one is slow, so a
 * port is bound again only when its address or shape changes. Between runs a binding may point at
 * memory that is gone. The engine writes every output, wanted or not, so each run binds them all.
 */
#include "openvino/runner.h"

typedef struct {
    ov_output_const_port_t *handle;
    const void *data; /* what is bound, with `shape`; NULL if that is not our memory */
    int64_t *shape;
    size_t rank;
    wk_buf padded;      /* an input, with rows of zeros after it */
    ov_tensor_t *spare; /* the engine's own memory for a foreseen output */
    ov_tensor_t *made;  /* an output that was not placed, and its shape; both last one run */
    wk_ov_shape found;
} port_state;

struct wk_ov_runner {
    const wk_ov_network *network;
    const wk_signature *signature;
    wk_arena arena;
    port_state *inputs;
    port_state *outputs;
    int64_t *padded_shape;
    ov_infer_request_t *request;
    wk_batch *batch;
};

/* The engine has only 32-bit signed integers, and would cut a wider value without a word. */
static wk_error *check_integers(const wk_port *port, const wk_tensor *tensor)
{
    uint64_t excess = 0;
    if (port->type == WK_TYPE_UINT32) {
        const uint32_t *values = tensor->data;
        for (size_t i = 0; i < tensor->size / sizeof *values; i++)
            excess |= values[i] >> 31;
    } else if (port->type == WK_TYPE_INT64 || port->type == WK_TYPE_UINT64) {
        const uint64_t *values = tensor->data;
        bool is_signed = port->type == WK_TYPE_INT64;
        uint64_t offset = is_signed ? (uint64_t)1 << 31 : 0;
        for (size_t i = 0; i < tensor->size / sizeof *values; i++)
            excess |= (values[i] + offset) >> (31 + is_signed);
    }
    if (!excess)
        return NULL;
    return wk_errorf(
        WK_INVALID_ARG,
        "input '%s' has a value outside the range of INT32, in which OpenVINO computes "
        "%s; ONNX Runtime has the whole range",
        port->name, wk_type_name(port->type));
}

static wk_error *bind_memory(wk_ov_runner *runner, const wk_port *port, port_state *state,
                             const wk_tensor *tensor, wk_code code)
{
    size_t shape_size = tensor->rank * sizeof *tensor->shape;
    if (state->data == tensor->data && state->rank == tensor->rank &&
        memcmp(state->shape, tensor->shape, shape_size) == 0)
        return NULL;
    state->data = NULL;
    state->rank = tensor->rank;
    memcpy(state->shape, tensor->shape, shape_size);
    ov_tensor_t *view = NULL;
    WK_TRY(WK_OV(tensor_create_from_host_ptr(wk_ov_type(port->type),
                                             (wk_ov_shape){(int64_t)state->rank, state->shape},
                                             tensor->data, &view)));
    wk_error *err = wk_ov_check(
        wk_ov.infer_request_set_tensor_by_const_port(runner->request, state->handle, view), code);
    wk_ov.tensor_free(view);
    state->data = err ? NULL : tensor->data;
    return wk_error_wrap(err, "tensor '%s'", port->name);
}

static bool has_rows(const wk_port *port, const wk_tensor *tensor)
{
    return tensor->rank > 0 && !port->ragged && port->origin == WK_FROM_REQUESTS;
}

static wk_error *pad(wk_ov_runner *runner, port_state *state, wk_tensor *tensor)
{
    size_t size = 0;
    size_t row_size = tensor->size / (size_t)WK_MAX(tensor->shape[0], 1);
    char *padded = __builtin_mul_overflow(row_size, runner->network->fixed_rows, &size)
                       ? NULL
                       : wk_buf_reserve(&state->padded, WK_MAX(size, (size_t)1));
    if (!padded) {
        wk_buf_fini(&state->padded);
        return wk_error_no_memory();
    }
    memcpy(padded, tensor->data, tensor->size);
    memset(padded + tensor->size, 0, size - tensor->size);
    memcpy(runner->padded_shape, tensor->shape, tensor->rank * sizeof *tensor->shape);
    runner->padded_shape[0] = runner->network->fixed_rows;
    *tensor = (wk_tensor){
        .shape = runner->padded_shape, .rank = tensor->rank, .data = padded, .size = size};
    return NULL;
}

/* *real_rows becomes the number before the padding, if there is any. */
static wk_error *bind_inputs(wk_ov_runner *runner, const wk_tensor *inputs, int64_t *real_rows)
{
    for (size_t i = 0; i < runner->signature->input_count; i++) {
        const wk_port *port = &runner->signature->inputs[i];
        wk_tensor tensor = inputs[i];
        WK_TRY(check_integers(port, &tensor));
        if (runner->network->fixed_rows && has_rows(port, &tensor) &&
            tensor.shape[0] < runner->network->fixed_rows) {
            *real_rows = tensor.shape[0];
            WK_TRY(pad(runner, &runner->inputs[i], &tensor));
        }
        WK_TRY(bind_memory(runner, port, &runner->inputs[i], &tensor, WK_INVALID_ARG));
    }
    return NULL;
}

static wk_error *bind_outputs(wk_ov_runner *runner, const wk_tensor *outputs)
{
    for (size_t i = 0; i < runner->signature->output_count; i++) {
        port_state *state = &runner->outputs[i];
        if (outputs[i].placed) {
            WK_TRY(bind_memory(runner, &runner->signature->outputs[i], state, &outputs[i],
                               WK_INTERNAL));
        } else if (state->rank) { /* it has been placed, or that was tried */
            state->data = NULL;
            WK_TRY(WK_OV(infer_request_set_tensor_by_const_port(runner->request, state->handle,
                                                                state->spare)));
            state->rank = 0;
        }
    }
    return NULL;
}

static wk_error *read_output(const wk_ov_runner *runner, const wk_port *port, port_state *state,
                             int64_t real_rows, wk_tensor *tensor)
{
    WK_TRY(WK_OV(
        infer_request_get_tensor_by_const_port(runner->request, state->handle, &state->made)));
    wk_ov_status status = wk_ov.tensor_get_shape(state->made, &state->found);
    if (status != WK_OV_INVALID_C_PARAM) /* its answer for a scalar */
        WK_TRY(wk_ov_check(status, WK_INTERNAL));
    tensor->shape = state->found.dims;
    tensor->rank = (size_t)state->found.rank;
    if (real_rows && has_rows(port, tensor) && tensor->shape[0] == runner->network->fixed_rows)
        state->found.dims[0] = real_rows;
    uint64_t elements = 0;
    if (!wk_shape_elements(tensor->shape, tensor->rank, &elements))
        return wk_errorf(WK_INTERNAL, "output '%s' has the impossible shape %s", port->name,
                         wk_shape_text(tensor->shape, tensor->rank).text);
    tensor->size = elements * port->element_size;
    return WK_OV(tensor_data(state->made, &tensor->data));
}

static wk_error *run(void *engine, const wk_tensor *inputs, wk_tensor *outputs)
{
    wk_ov_runner *runner = engine;
    int64_t real_rows = 0;
    WK_TRY(bind_inputs(runner, inputs, &real_rows));
    WK_TRY(bind_outputs(runner, outputs));
    WK_TRY(WK_OV(infer_request_infer(runner->request)));
    for (size_t i = 0; i < runner->signature->output_count; i++)
        if (outputs[i].present && !outputs[i].placed)
            WK_TRY(read_output(runner, &runner->signature->outputs[i], &runner->outputs[i],
                               real_rows, &outputs[i]));
    return NULL;
}

static void finish(void *engine)
{
    wk_ov_runner *runner = engine;
    for (size_t i = 0; i < runner->signature->input_count; i++)
        if (runner->inputs[i].padded.capacity > WK_SCRATCH_KEPT_BYTES)
            wk_buf_fini(&runner->inputs[i].padded);
    for (size_t i = 0; i < runner->signature->output_count; i++) {
        port_state *state = &runner->outputs[i];
        if (!state->made)
            continue;
        wk_ov.tensor_free(state->made);
        if (state->found.dims)
            wk_ov.shape_free(&state->found);
        state->made = NULL;
        state->found = (wk_ov_shape){0};
    }
}

static const wk_engine_calls stateless_calls = {.run = run, .finish = finish};
static const wk_engine_calls stateful_calls = {
    .run = run, .finish = finish, .remembers_rows = true};

static port_state *new_states(wk_arena *arena, const wk_port *ports, size_t count, size_t *max_rank)
{
    port_state *states = wk_arena_array(arena, count, sizeof *states);
    for (size_t i = 0; states && i < count; i++) {
        *max_rank = WK_MAX(*max_rank, wk_port_max_rank(&ports[i]));
        states[i].shape = wk_arena_array(arena, wk_port_max_rank(&ports[i]), sizeof(int64_t));
        if (!states[i].shape)
            return NULL;
    }
    return states;
}

static wk_error *open_ports(wk_ov_runner *runner)
{
    const wk_signature *signature = runner->signature;
    const ov_compiled_model_t *compiled = runner->network->compiled;
    wk_arena *arena = &runner->arena;
    size_t max_rank = 0;
    runner->inputs = new_states(arena, signature->inputs, signature->input_count, &max_rank);
    runner->outputs = new_states(arena, signature->outputs, signature->output_count, &max_rank);
    runner->padded_shape = wk_arena_array(arena, max_rank, sizeof(int64_t));
    if (!runner->inputs || !runner->outputs || !runner->padded_shape)
        return wk_error_no_memory();

    WK_TRY(WK_OV(compiled_model_create_infer_request(compiled, &runner->request)));
    for (size_t i = 0; i < signature->input_count; i++)
        WK_TRY(WK_OV(compiled_model_input_by_name(compiled, signature->inputs[i].name,
                                                  &runner->inputs[i].handle)));
    for (size_t i = 0; i < signature->output_count; i++) {
        port_state *state = &runner->outputs[i];
        WK_TRY(WK_OV(
            compiled_model_output_by_name(compiled, signature->outputs[i].name, &state->handle)));
        if (signature->outputs[i].foreseen)
            WK_TRY(WK_OV(infer_request_get_tensor_by_const_port(runner->request, state->handle,
                                                                &state->spare)));
    }
    return NULL;
}

wk_error *wk_ov_runner_new(TRITONBACKEND_ModelInstance *instance, const wk_ov_network *network,
                           const wk_signature *signature, bool keeps_state, wk_ov_runner **out)
{
    wk_ov_runner *runner = malloc(sizeof *runner);
    if (!runner)
        return wk_error_no_memory();
    *runner = (wk_ov_runner){.network = network, .signature = signature};
    wk_error *err = open_ports(runner);
    if (!err)
        err = wk_batch_new(instance, signature, keeps_state ? &stateful_calls : &stateless_calls,
                           runner, &runner->batch);
    if (err)
        wk_ov_runner_free(runner);
    else
        *out = runner;
    return err;
}

static void close_ports(port_state *states, size_t count)
{
    for (size_t i = 0; states && i < count; i++) {
        wk_ov.output_const_port_free(states[i].handle);
        wk_ov.tensor_free(states[i].spare);
        wk_buf_fini(&states[i].padded);
    }
}

void wk_ov_runner_free(wk_ov_runner *runner)
{
    if (!runner)
        return;
    wk_ov.infer_request_free(runner->request);
    wk_batch_free(runner->batch);
    close_ports(runner->inputs, runner->signature->input_count);
    close_ports(runner->outputs, runner->signature->output_count);
    wk_arena_fini(&runner->arena);
    free(runner);
}

wk_error *wk_ov_execute(wk_ov_runner *runner, TRITONBACKEND_Request **requests, size_t count)
{
    return wk_batch_execute(runner->batch, requests, count);
}
