/* transit.c: see transit.h. This is the one place that asks a caller's allocator. */
#include "model/transit.h"

#include "model/blocks.h"
#include "model/model.h"
#include "telemetry/log.h"

#include <stdio.h>

static const wk_memory host = {.type = TRITONSERVER_MEMORY_CPU};

/* NULL if the host cannot touch it. */
static void *host_view(const void *data, wk_memory memory)
{
    return wk_memory_is_on_gpu(memory) ? wk_gpu_host_view(memory.type_id, data) : (void *)data;
}

/* NULL unless it is host memory that the GPU can use as its own. */
static void *device_view(const void *data, wk_memory memory, int64_t gpu)
{
    return memory.type == TRITONSERVER_MEMORY_CPU_PINNED ? wk_gpu_device_view(gpu, data) : NULL;
}

wk_error *wk_memory_copy(void *to, wk_memory to_memory, const void *from, wk_memory from_memory)
{
    if (from_memory.size == 0)
        return NULL;
    if (wk_memory_is_on_gpu(to_memory))
        return wk_gpu_copy(to_memory.type_id, to, from, from_memory.size);
    if (wk_memory_is_on_gpu(from_memory))
        return wk_gpu_copy(from_memory.type_id, to, from, from_memory.size);
    memmove(to, from, from_memory.size);
    return NULL;
}

wk_error *wk_memory_join(void *to, wk_memory to_memory, const wk_input_buffer *pieces,
                         uint32_t count)
{
    size_t done = 0;
    for (uint32_t i = 0; i < count && to; done += pieces[i++].memory.size)
        WK_TRY(wk_memory_copy((char *)to + done, to_memory, pieces[i].data, pieces[i].memory));
    return NULL;
}

/* Host memory for a tensor on its way to or from a GPU. NULL without memory. */
static wk_block *take_staging(wk_memory on_gpu,
                              const Inference__ModelOptimizationPolicy__PinnedMemoryBuffer *pinning)
{
    on_gpu.type =
        !pinning || pinning->enable ? TRITONSERVER_MEMORY_CPU_PINNED : TRITONSERVER_MEMORY_CPU;
    return wk_block_take_near(on_gpu);
}

/* ---- Inputs ---- */

static wk_error *copy_to_host(wk_request *request, const wk_input_buffer *buffer, wk_block **out)
{
    for (*out = request->submission.copies; *out; *out = (*out)->next)
        if ((*out)->source == buffer->data && (*out)->memory.size == buffer->memory.size)
            return NULL;
    const Inference__ModelOptimizationPolicy *policy =
        wk_model_config(request->model)->optimization;
    wk_block *copy = take_staging(buffer->memory, policy ? policy->input_pinned_memory : NULL);
    if (!copy)
        return wk_error_no_memory();
    wk_error *err = wk_memory_copy(copy->data, copy->memory, buffer->data, buffer->memory);
    if (err) {
        wk_block_give_back(copy);
        return err;
    }
    copy->source = buffer->data;
    copy->next = request->submission.copies;
    *out = request->submission.copies = copy;
    return NULL;
}

wk_error *wk_input_reach(const wk_input *input, uint32_t index, wk_memory wanted,
                         wk_input_buffer *out)
{
    const wk_input_buffer *buffer = &input->buffers[index];
    *out = *buffer;
    if (wk_memory_is_on_gpu(buffer->memory) == wk_memory_is_on_gpu(wanted) ||
        !input->request->model->moves_tensors)
        return NULL;
    bool is_for_gpu = wk_memory_is_on_gpu(wanted);
    void *view = is_for_gpu ? device_view(buffer->data, buffer->memory, wanted.type_id)
                            : host_view(buffer->data, buffer->memory);
    if (view) {
        out->data = view;
        out->memory.type = is_for_gpu ? TRITONSERVER_MEMORY_GPU : TRITONSERVER_MEMORY_CPU_PINNED;
        out->memory.type_id = is_for_gpu ? wanted.type_id : 0;
    }
    if (view || is_for_gpu)
        return NULL;
    wk_block *copy = NULL;
    wk_error *err = copy_to_host(input->request, buffer, &copy);
    if (err)
        return wk_error_wrap(err, "input '%s'", input->name);
    *out = (wk_input_buffer){.data = copy->data, .memory = copy->memory};
    return NULL;
}

void wk_request_drop_copies(wk_request *request)
{
    for (wk_block *copy; (copy = request->submission.copies);) {
        request->submission.copies = copy->next;
        wk_block_give_back(copy);
    }
}

/* ---- Outputs ---- */

typedef struct {
    wk_memory made;
    wk_memory proposed;
    const char *by; /* what decided the proposal */
} choice;

/* As with Triton's ONNX backend, a callback that fails states no preference. */
static void ask_preference(const wk_output *output, choice *out)
{
    const wk_receiver *receiver = &output->response->factory->receiver;
    out->by = "the allocator has no query callback";
    if (!receiver->allocator->query)
        return;
    wk_memory answer = out->made;
    wk_error *err = wk_error_in(receiver->allocator->query(
        receiver->allocator, receiver->allocator_data, output->port->name, &answer.size,
        &answer.type, &answer.type_id));
    out->by = err ? "the query callback failed" : "the query callback's answer";
    if (err) {
        WK_LOG_VERBOSE("the query for output '%s' failed: %s", output->port->name, err->message);
        wk_error_free(err);
        return;
    }
    out->proposed.type = answer.type;
    out->proposed.type_id = answer.type_id;
}

static wk_error *allocate(wk_output *output, wk_memory proposed)
{
    const char *name = output->port->name;
    const wk_receiver *receiver = &output->response->factory->receiver;
    wk_allocator *allocator = receiver->allocator;
    wk_memory actual = proposed;
    void *data = NULL;
    WK_TRY(wk_error_in(allocator->allocate(
        allocator, name, proposed.size, proposed.type, proposed.type_id, receiver->allocator_data,
        &data, &output->allocator_data, &actual.type, &actual.type_id)));
    output->is_allocated = true;
    output->writable = output->data = data;
    output->writable_memory = output->memory = actual;
    if (!allocator->describe)
        return NULL;
    wk_error *err = wk_error_in(allocator->describe(
        allocator, name, &actual, receiver->allocator_data, output->allocator_data));
    output->writable_memory.cuda_ipc_handle = actual.cuda_ipc_handle;
    output->memory.cuda_ipc_handle = actual.cuda_ipc_handle;
    return err;
}

static wk_error *choose(wk_output *output, wk_memory made, bool asks, choice *out)
{
    *out = (choice){.made = made, .proposed = made, .by = "the backend's choice"};
    if (output->is_allocated)
        return wk_errorf(WK_ALREADY_EXISTS, "allocated buffer for output '%s' already exists",
                         output->port->name);
    if (asks)
        ask_preference(output, out);
    return allocate(output, out->proposed);
}

typedef struct {
    char text[32];
} place_name;

static place_name name_of(wk_memory memory)
{
    place_name name;
    if (wk_memory_is_on_gpu(memory))
        (void)snprintf(name.text, sizeof name.text, "GPU %lld", (long long)memory.type_id);
    else
        (void)snprintf(name.text, sizeof name.text, "%s", wk_memory_type_name(memory.type));
    return name;
}

static bool crosses(wk_memory from, wk_memory to)
{
    return from.size && (wk_memory_is_on_gpu(from) != wk_memory_is_on_gpu(to) ||
                         (wk_memory_is_on_gpu(from) && from.type_id != to.type_id));
}

static WK_COLD void report(const wk_output *output, const choice *chosen, const char *outcome)
{
    WK_LOG_VERBOSE("output '%s' of model '%s', %zu bytes: made in %s, proposed %s (%s), chosen %s, "
                   "%s",
                   output->port->name, output->response->factory->model->info.name,
                   chosen->made.size, name_of(chosen->made).text, name_of(chosen->proposed).text,
                   chosen->by, name_of(output->memory).text, outcome);
}

/* Sets output->writable to the caller's memory as the backend's side sees it, if there is a view.
 */
static bool map(wk_output *output, wk_memory made)
{
    bool is_on_gpu = wk_memory_is_on_gpu(made);
    void *view = is_on_gpu ? device_view(output->data, output->memory, made.type_id)
                           : host_view(output->data, output->memory);
    if (!view)
        return false;
    output->writable = view;
    output->writable_memory.type =
        is_on_gpu ? TRITONSERVER_MEMORY_GPU : TRITONSERVER_MEMORY_CPU_PINNED;
    output->writable_memory.type_id = is_on_gpu ? made.type_id : 0;
    return true;
}

static wk_error *stage(wk_output *output)
{
    WK_TRY(wk_error_wrap(wk_gpu_check(output->memory.type_id),
                         "the allocator chose GPU memory for output '%s'", output->port->name));
    const Inference__ModelOptimizationPolicy *policy =
        wk_model_config(output->response->factory->model)->optimization;
    output->staging = take_staging(output->memory, policy ? policy->output_pinned_memory : NULL);
    if (!output->staging)
        return wk_error_no_memory();
    output->response->has_staging = true;
    output->writable = output->staging->data;
    output->writable_memory = output->staging->memory;
    return NULL;
}

wk_error *wk_output_open(wk_output *output, wk_memory made)
{
    bool moves = output->response->factory->model->moves_tensors;
    choice chosen;
    WK_TRY(choose(output, made, moves, &chosen));
    const char *outcome = "not copied between devices";
    if (output->data && crosses(made, output->memory)) {
        outcome = "copied";
        if (moves && map(output, made))
            outcome = "mapped and not copied";
        else if (moves && !wk_memory_is_on_gpu(made))
            WK_TRY(stage(output));
    }
    if (wk_log_is_enabled(TRITONSERVER_LOG_VERBOSE))
        report(output, &chosen, outcome);
    return NULL;
}

wk_error *wk_response_settle(wk_response *response)
{
    for (uint32_t i = 0; i < response->output_count; i++) {
        wk_output *output = response->outputs[i];
        wk_block *staging = output->staging;
        if (!staging)
            continue;
        wk_error *err =
            wk_memory_copy(output->data, output->memory, staging->data, staging->memory);
        output->staging = NULL;
        wk_block_give_back(staging);
        WK_TRY(wk_error_wrap(err, "output '%s'", output->port->name));
    }
    return NULL;
}

wk_error *wk_output_fill(wk_output *output, const wk_input_buffer *pieces, uint32_t count)
{
    wk_memory made = host;
    if (count)
        made = (wk_memory){.type = pieces->memory.type, .type_id = pieces->memory.type_id};
    for (uint32_t i = 0; i < count; i++)
        made.size += pieces[i].memory.size;
    choice chosen;
    WK_TRY(choose(output, made, true, &chosen));
    if (made.size && !output->data)
        return wk_errorf(WK_INTERNAL,
                         "failed to allocate buffer for output '%s': the allocator "
                         "gave none for its %zu bytes",
                         output->port->name, made.size);
    if (wk_log_is_enabled(TRITONSERVER_LOG_VERBOSE))
        report(output, &chosen, made.size ? "copied" : "not copied");
    wk_error *err = wk_memory_join(output->data, output->memory, pieces, count);
    return err ? wk_error_wrap(err, "output '%s'", output->port->name) : NULL;
}
