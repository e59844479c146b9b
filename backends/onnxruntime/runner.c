/* runner.c: passes a batch's tensors to the engine as its values.
 *
 * A value made over our memory is only an address and a shape, yet making it costs several
 * allocations. So each port keeps its last one, and uses it again if both are the same. A kept
 * value may point at memory that is gone: it is never used unless that address comes back. */
#include "onnxruntime/runner.h"

#include "base/clock.h"
#include "onnxruntime/helper.h"

#include <inttypes.h>

typedef struct {
    OrtValue *view; /* over `data` with `shape`; kept between runs */
    const void *data;
    bool on_gpu;
    bool is_made_on_gpu; /* of an output */
    int64_t *shape;
    size_t rank;
    OrtValue *owned; /* holds the engine's memory; lasts one run */
    wk_buf found;    /* an output's shape, from an engine that cannot lend it */
    wk_buf strings;  /* an output's BYTES, as on the wire */
} port_state;

struct wk_ort_runner {
    const wk_ort_engine *engine;
    const wk_ort_session *session;
    const wk_signature *signature;
    wk_arena arena;
    size_t port_count;
    port_state *ports;  /* the inputs, then the outputs */
    const char **names; /* the arguments of a run, in the same order */
    OrtValue **values;
    bool owns_values;
    bool was_long;         /* its last run */
    OrtIoBinding *binding; /* on a GPU */
};

static const OrtMemoryInfo *memory_of(const wk_ort_runner *runner, const wk_tensor *tensor)
{
    return tensor->on_gpu ? runner->session->gpu_memory : runner->engine->host_memory;
}

static wk_error *view_of(const wk_ort_runner *runner, const wk_port *port, const wk_tensor *tensor,
                         port_state *state, OrtValue **out)
{
    const wk_ort_engine *engine = runner->engine;
    bool same = state->view && state->data == tensor->data && state->on_gpu == tensor->on_gpu &&
                state->rank == tensor->rank;
    for (size_t i = 0; same && i < tensor->rank; i++)
        same = state->shape[i] == tensor->shape[i];
    if (!same) {
        engine->api.ReleaseValue(state->view);
        state->view = NULL;
        state->data = tensor->data;
        state->on_gpu = tensor->on_gpu;
        state->rank = tensor->rank;
        memcpy(state->shape, tensor->shape, tensor->rank * sizeof *tensor->shape);
        WK_TRY(WK_ORT(
            engine, CreateTensorWithDataAsOrtValue(memory_of(runner, tensor), tensor->data,
                                                   tensor->size, tensor->shape, tensor->rank,
                                                   wk_ort_element_type(port->type), &state->view)));
    }
    *out = state->view;
    return NULL;
}

/* The engine keeps strings in objects of its own. They are filled by length, so NULs survive. */
static wk_error *copy_strings_in(const wk_ort_engine *engine, const wk_tensor *tensor,
                                 OrtValue **out)
{
    WK_TRY(WK_ORT(engine, CreateTensorAsOrtValue(engine->allocator, tensor->shape, tensor->rank,
                                                 wk_ort_element_type(WK_TYPE_BYTES), out)));
    wk_str rest = {tensor->data, tensor->size};
    wk_str element;
    for (size_t i = 0; wk_bytes_next(&rest, &element); i++) {
        if (element.len == 0)
            continue;
        char *buffer = NULL;
        WK_TRY(WK_ORT(engine, GetResizedStringTensorElementBuffer(*out, i, element.len, &buffer)));
        memcpy(buffer, element.ptr, element.len);
    }
    return NULL;
}

static wk_error *copy_strings_out(const wk_ort_engine *engine, const wk_port *port,
                                  port_state *state, uint64_t elements, wk_tensor *tensor)
{
    wk_buf *strings = &state->strings;
    for (size_t i = 0; i < elements; i++) {
        size_t length = 0;
        WK_TRY(WK_ORT(engine, GetStringTensorElementLength(state->owned, i, &length)));
        if (length > UINT32_MAX)
            return wk_errorf(WK_INTERNAL,
                             "output '%s' has a string of %zu bytes; the most is %" PRIu32,
                             port->name, length, UINT32_MAX);
        uint32_t prefix = (uint32_t)length;
        char *end = wk_buf_reserve(strings, sizeof prefix + length);
        if (!end)
            return wk_error_no_memory();
        memcpy(end, &prefix, sizeof prefix);
        WK_TRY(
            WK_ORT(engine, GetStringTensorElement(state->owned, length, i, end + sizeof prefix)));
        strings->len += sizeof prefix + length;
    }
    tensor->data = strings->ptr;
    tensor->size = strings->len;
    return NULL;
}

static wk_error *read_shape(const wk_ort_engine *engine, port_state *state, wk_tensor *tensor)
{
    if (engine->api.GetTensorElementTypeAndShapeDataReference) {
        wk_ort_enum type = 0;
        return WK_ORT(engine, GetTensorElementTypeAndShapeDataReference(
                                  state->owned, &type, &tensor->shape, &tensor->rank));
    }
    OrtTensorTypeAndShapeInfo *info = NULL;
    WK_TRY(WK_ORT(engine, GetTensorTypeAndShape(state->owned, &info)));
    wk_error *err = WK_ORT(engine, GetDimensionsCount(info, &tensor->rank));
    if (!err) {
        int64_t *shape = (void *)wk_buf_reserve(&state->found, tensor->rank * sizeof *shape);
        err =
            shape ? WK_ORT(engine, GetDimensions(info, shape, tensor->rank)) : wk_error_no_memory();
        tensor->shape = shape;
    }
    engine->api.ReleaseTensorTypeAndShapeInfo(info);
    return err;
}

static wk_error *read_output(const wk_ort_engine *engine, const wk_port *port, port_state *state,
                             wk_tensor *tensor)
{
    if (port->optional) {
        int has_value = 0;
        WK_TRY(WK_ORT(engine, HasValue(state->owned, &has_value)));
        tensor->present = has_value;
        if (!has_value)
            return NULL;
    }
    WK_TRY(read_shape(engine, state, tensor));
    uint64_t elements = 0;
    if (!wk_shape_elements(tensor->shape, tensor->rank, &elements))
        return wk_errorf(WK_INTERNAL, "output '%s' has the impossible shape %s", port->name,
                         wk_shape_text(tensor->shape, tensor->rank).text);
    if (port->type == WK_TYPE_BYTES)
        return copy_strings_out(engine, port, state, elements, tensor);
    tensor->size = elements * port->element_size;
    return WK_ORT(engine, GetTensorMutableData(state->owned, &tensor->data));
}

/* The engine checks the shape of a given output only if a node writes straight to it. One that it
 * copies from another device gets as many bytes as were made, whatever room it has. */
static bool is_given(const wk_ort_runner *runner, const port_state *state, const wk_tensor *output)
{
    return output->placed &&
           (!runner->binding || (output->on_gpu && output->data && state->is_made_on_gpu));
}

/* For a placed output that the engine was not given. */
static wk_error *read_foreseen(const wk_ort_engine *engine, const wk_port *port, port_state *state,
                               wk_tensor *tensor)
{
    wk_tensor foreseen = *tensor;
    WK_TRY(read_output(engine, port, state, tensor));
    if (tensor->rank == foreseen.rank &&
        memcmp(tensor->shape, foreseen.shape, foreseen.rank * sizeof *foreseen.shape) == 0)
        return NULL;
    return wk_errorf(WK_INTERNAL, "output '%s' has the shape %s; expected %s", port->name,
                     wk_shape_text(tensor->shape, tensor->rank).text,
                     wk_shape_text(foreseen.shape, foreseen.rank).text);
}

static wk_error *list_inputs(wk_ort_runner *runner, const wk_tensor *inputs, size_t *count)
{
    for (size_t i = 0; i < runner->signature->input_count; i++) {
        const wk_port *port = &runner->signature->inputs[i];
        port_state *state = &runner->ports[i];
        if (!inputs[i].present)
            continue;
        size_t at = (*count)++;
        runner->names[at] = port->name;
        if (port->type == WK_TYPE_BYTES) {
            runner->owns_values = true;
            WK_TRY(copy_strings_in(runner->engine, &inputs[i], &state->owned));
            runner->values[at] = state->owned;
        } else {
            WK_TRY(view_of(runner, port, &inputs[i], state, &runner->values[at]));
        }
    }
    return NULL;
}

static wk_error *list_outputs(wk_ort_runner *runner, const wk_tensor *outputs, size_t *count)
{
    const wk_signature *signature = runner->signature;
    port_state *states = runner->ports + signature->input_count;
    for (size_t i = 0; i < signature->output_count; i++) {
        if (!outputs[i].present)
            continue;
        size_t at = (*count)++;
        runner->names[at] = signature->outputs[i].name;
        runner->values[at] = NULL;
        if (is_given(runner, &states[i], &outputs[i]))
            WK_TRY(view_of(runner, &signature->outputs[i], &outputs[i], &states[i],
                           &runner->values[at]));
        else
            runner->owns_values = true;
    }
    return NULL;
}

/* Takes every value that the engine made, also if one cannot be read. */
static wk_error *collect_outputs(wk_ort_runner *runner, OrtValue **values, wk_tensor *outputs)
{
    const wk_signature *signature = runner->signature;
    port_state *states = runner->ports + signature->input_count;
    wk_error *err = NULL;
    for (size_t i = 0; i < signature->output_count; i++) {
        if (!outputs[i].present)
            continue;
        OrtValue *value = *values++;
        if (is_given(runner, &states[i], &outputs[i]))
            continue;
        states[i].owned = value;
        if (!err && outputs[i].placed)
            err = read_foreseen(runner->engine, &signature->outputs[i], &states[i], &outputs[i]);
        else if (!err)
            err = read_output(runner->engine, &signature->outputs[i], &states[i], &outputs[i]);
    }
    return err;
}

/* The engine gives a new value also for each output that it was given. */
static wk_error *take_bound_outputs(wk_ort_runner *runner, OrtValue **values)
{
    const wk_ort_engine *engine = runner->engine;
    OrtValue **bound = NULL;
    size_t count = 0;
    WK_TRY(
        WK_ORT(engine, GetBoundOutputValues(runner->binding, engine->allocator, &bound, &count)));
    for (size_t i = 0; i < count; i++) {
        if (values[i])
            engine->api.ReleaseValue(bound[i]);
        else
            values[i] = bound[i];
    }
    return bound ? WK_ORT(engine, AllocatorFree(engine->allocator, (void *)bound)) : NULL;
}

/* Run would bring every output to the host. A binding leaves each where it is wanted. Binding an
 * input copies it if it must, and the run has finished on the GPU too when it returns. */
static wk_error *run_bound(wk_ort_runner *runner, const wk_tensor *outputs, size_t fed)
{
    const wk_ort_engine *engine = runner->engine;
    OrtIoBinding *binding = runner->binding;
    for (size_t at = 0; at < fed; at++)
        WK_TRY(WK_ORT(engine, BindInput(binding, runner->names[at], runner->values[at])));
    for (size_t i = 0, at = fed; i < runner->signature->output_count; at += outputs[i++].present) {
        if (outputs[i].present && runner->values[at])
            WK_TRY(WK_ORT(engine, BindOutput(binding, runner->names[at], runner->values[at])));
        else if (outputs[i].present)
            WK_TRY(WK_ORT(engine, BindOutputToDevice(binding, runner->names[at],
                                                     memory_of(runner, &outputs[i]))));
    }
    WK_TRY(WK_ORT(engine,
                  RunWithBinding(runner->session->handle, runner->session->run_options, binding)));
    return runner->owns_values ? take_bound_outputs(runner, runner->values + fed) : NULL;
}

static wk_error *run_on_cpu(wk_ort_runner *runner, size_t fed, size_t listed)
{
    wk_ort_helper *helper = runner->engine->helper;
    uint64_t start_ns = helper ? wk_now_ns() : 0;
    if (runner->was_long)
        wk_ort_helper_begin_run(helper);
    wk_error *err =
        WK_ORT(runner->engine, Run(runner->session->handle, runner->session->run_options,
                                   runner->names, (const OrtValue *const *)runner->values, fed,
                                   runner->names + fed, listed - fed, runner->values + fed));
    if (runner->was_long)
        wk_ort_helper_end_run(helper);
    runner->was_long = helper && wk_now_ns() - start_ns >= WK_ORT_LONG_RUN_NS;
    return err;
}

static wk_error *run(void *engine, const wk_tensor *inputs, wk_tensor *outputs)
{
    wk_ort_runner *runner = engine;
    size_t fed = 0;
    WK_TRY(list_inputs(runner, inputs, &fed));
    size_t listed = fed;
    WK_TRY(list_outputs(runner, outputs, &listed));
    WK_TRY(runner->binding ? run_bound(runner, outputs, fed) : run_on_cpu(runner, fed, listed));
    return runner->owns_values ? collect_outputs(runner, runner->values + fed, outputs) : NULL;
}

static void clear(wk_buf *buf)
{
    buf->len = 0;
    if (buf->failed || buf->capacity > WK_SCRATCH_KEPT_BYTES)
        wk_buf_fini(buf);
}

static void finish(void *engine)
{
    wk_ort_runner *runner = engine;
    if (runner->binding) {
        runner->engine->api.ClearBoundInputs(runner->binding);
        runner->engine->api.ClearBoundOutputs(runner->binding);
    }
    for (size_t i = 0; runner->owns_values && i < runner->port_count; i++) {
        port_state *state = &runner->ports[i];
        if (!state->owned)
            continue;
        runner->engine->api.ReleaseValue(state->owned);
        state->owned = NULL;
        clear(&state->found);
        clear(&state->strings);
    }
    runner->owns_values = false;
}

const wk_engine_calls wk_ort_runner_calls = {.run = run, .finish = finish};

static bool allocate_ports(wk_ort_runner *runner)
{
    const wk_signature *signature = runner->signature;
    size_t count = signature->input_count + signature->output_count;
    runner->ports = wk_arena_array(&runner->arena, count, sizeof *runner->ports);
    runner->names = wk_arena_array(&runner->arena, count, sizeof *runner->names);
    runner->values = wk_arena_array(&runner->arena, count, sizeof *runner->values);
    if (!runner->ports || !runner->names || !runner->values)
        return false;
    runner->port_count = count;
    for (size_t i = 0; i < count; i++) {
        const wk_port *port = i < signature->input_count
                                  ? &signature->inputs[i]
                                  : &signature->outputs[i - signature->input_count];
        runner->ports[i].shape =
            wk_arena_array(&runner->arena, wk_port_max_rank(port), sizeof(int64_t));
        if (!runner->ports[i].shape)
            return false;
    }
    return true;
}

static wk_error *prepare_binding(wk_ort_runner *runner)
{
    const wk_signature *signature = runner->signature;
    port_state *states = runner->ports + signature->input_count;
    for (size_t i = 0; i < signature->output_count; i++)
        WK_TRY(wk_ort_session_makes_on_gpu(runner->session, signature->outputs[i].name,
                                           &states[i].is_made_on_gpu));
    return WK_ORT(runner->engine, CreateIoBinding(runner->session->handle, &runner->binding));
}

wk_error *wk_ort_runner_new(const wk_ort_session *session, const wk_signature *signature,
                            wk_ort_runner **out)
{
    wk_ort_runner *runner = malloc(sizeof *runner);
    if (!runner)
        return wk_error_no_memory();
    *runner =
        (wk_ort_runner){.engine = session->engine, .session = session, .signature = signature};
    wk_error *err = allocate_ports(runner) ? NULL : wk_error_no_memory();
    if (!err && session->is_on_gpu)
        err = prepare_binding(runner);
    if (err)
        wk_ort_runner_free(runner);
    else
        *out = runner;
    return err;
}

void wk_ort_runner_free(wk_ort_runner *runner)
{
    if (!runner)
        return;
    if (runner->binding)
        runner->engine->api.ReleaseIoBinding(runner->binding);
    for (size_t i = 0; i < runner->port_count; i++) {
        runner->engine->api.ReleaseValue(runner->ports[i].view);
        wk_buf_fini(&runner->ports[i].found);
        wk_buf_fini(&runner->ports[i].strings);
    }
    wk_arena_fini(&runner->arena);
    free(runner);
}
