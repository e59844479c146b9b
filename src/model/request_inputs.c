/* request_inputs.c: a request's inputs and their buffers; see request.h. Each starts a pooled
 * block, and its arena has the rest. */
#include "base/pool.h"
#include "model/model.h"
#include "model/request.h"

#define INPUT_BYTES 320
#define MAX_RANK 1024

static wk_pool inputs = WK_POOL_INIT(INPUT_BYTES);

static void forget_policies(wk_input *input)
{
    while (input->next_policy) {
        wk_input *first = input->next_policy;
        input->next_policy = first->next_policy;
        wk_arena_fini(&first->arena);
        free(first);
    }
}

static void input_free(wk_input *input)
{
    forget_policies(input);
    wk_arena_fini(&input->arena);
    wk_pool_put(&inputs, input);
}

/* Adds an input with room for its shapes, but sets neither. */
static wk_error *add_input(wk_request *request, const char *name, const wk_port *port,
                           uint32_t rank, wk_input **out)
{
    wk_input **all = (wk_input **)wk_arena_make_room(&request->arena, (void *)request->inputs,
                                                     sizeof(wk_input *), request->input_count,
                                                     &request->input_capacity);
    if (!all)
        return wk_error_no_memory();
    request->inputs = all;
    wk_input *input = wk_pool_get(&inputs);
    if (!input)
        return wk_error_no_memory();
    wk_arena_init_after(&input->arena, input, sizeof *input, INPUT_BYTES);
    input->name = port && name == port->name ? name : wk_arena_text(&input->arena, wk_str_of(name));
    input->request = request;
    input->port = port;
    input->rank = input->inner_rank = rank;
    input->dims = input->inner_dims = wk_arena_alloc(&input->arena, rank * sizeof(int64_t));
    if (port && port->reshapes) {
        input->inner_rank = port->inner.rank;
        input->inner_dims = wk_arena_alloc(&input->arena, port->inner.rank * sizeof(int64_t));
    }
    input->buffers = &input->first_buffer;
    input->buffer_count = 0;
    input->buffer_capacity = 1;
    input->byte_size = 0;
    input->is_raw = false;
    input->next_policy = NULL;
    if (!input->name || !input->dims || !input->inner_dims) {
        input_free(input);
        return wk_error_no_memory();
    }
    *out = all[request->input_count++] = input;
    return NULL;
}

wk_error *wk_request_add_input(wk_request *request, const char *name, wk_type type,
                               const int64_t *dims, uint64_t rank)
{
    const wk_port *port = wk_ports_find(&request->model->inputs, name, request->input_count);
    if (!port && request->input_count >= request->model->inputs.count + WK_MAX_UNKNOWN_NAMES)
        return wk_ports_unknown(request->model, &request->model->inputs, name);
    for (uint32_t i = 0; i < request->input_count; i++) {
        const wk_input *other = request->inputs[i];
        if (other->port == port && strcmp(other->name, name) == 0)
            return wk_request_errorf(request, WK_INVALID_ARG,
                                     "input '%s' already exists in request", name);
    }
    if (rank > MAX_RANK)
        return wk_request_errorf(request, WK_INVALID_ARG,
                                 "input '%s' has %llu dimensions, but the limit is %d", name,
                                 (unsigned long long)rank, MAX_RANK);
    /* A config can only say [1] for a scalar. A caller may say it plainly. */
    if (rank == 0 && port && port->outer.rank == 1 && port->outer.dims[0] == 1) {
        dims = port->outer.dims;
        rank = 1;
    }
    wk_input *input;
    WK_TRY(add_input(request, port ? port->name : name, port, (uint32_t)rank, &input));
    input->type = type;
    for (uint32_t i = 0; i < rank; i++)
        input->dims[i] = dims[i];
    return NULL;
}

wk_error *wk_request_add_raw_input(wk_request *request, const char *name)
{
    if (request->input_count)
        return wk_request_errorf(request, WK_INVALID_ARG,
                                 "raw input '%s' can't be added to request with other inputs",
                                 name);
    const wk_ports *ports = &request->model->inputs;
    const wk_port *port = ports->count == 1 ? ports->items : NULL;
    wk_input *input;
    WK_TRY(add_input(request, name, port, port ? port->outer.rank : 0, &input));
    input->type = port ? port->type : WK_TYPE_INVALID;
    input->is_raw = true;
    wk_input_clear(input);
    return NULL;
}

/* From the back: data usually goes to the input that was added last. */
static wk_error *find_input(const wk_request *request, const char *name, uint32_t *index)
{
    for (*index = request->input_count; (*index)-- > 0;) {
        const wk_input *input = request->inputs[*index];
        if (strcmp(input->name, name) == 0 ||
            (input->is_raw && input->port && strcmp(input->port->name, name) == 0))
            return NULL;
    }
    return wk_request_errorf(request, WK_INVALID_ARG, "input '%s' does not exist in request", name);
}

wk_error *wk_request_find_input(const wk_request *request, const char *name, wk_input **out)
{
    uint32_t index;
    WK_TRY(find_input(request, name, &index));
    *out = request->inputs[index];
    return NULL;
}

wk_error *wk_request_remove_input(wk_request *request, const char *name)
{
    uint32_t index;
    WK_TRY(find_input(request, name, &index));
    input_free(request->inputs[index]);
    request->inputs[index] = request->inputs[--request->input_count];
    return NULL;
}

void wk_request_clear_inputs(wk_request *request)
{
    while (request->input_count)
        input_free(request->inputs[--request->input_count]);
}

wk_error *wk_request_add_own_input(wk_request *request, const wk_port *port, const int64_t *dims,
                                   uint32_t rank, wk_input **out)
{
    WK_TRY(add_input(request, port->name, port, rank, out));
    request->submission.added_input_count++;
    wk_input *input = *out;
    input->type = port->type;
    input->inner_rank = rank;
    input->inner_dims = input->dims;
    for (uint32_t i = 0; i < rank; i++)
        input->dims[i] = dims[i];
    return NULL;
}

void wk_request_drop_own_inputs(wk_request *request)
{
    for (; request->submission.added_input_count; request->submission.added_input_count--)
        input_free(request->inputs[--request->input_count]);
}

static wk_error *check_gpu_memory(const wk_input *input, wk_memory memory)
{
    if (!wk_memory_is_on_gpu(memory))
        return wk_errorf(WK_INVALID_ARG, "input '%s' has the memory type %d, which is none",
                         input->name, (int)memory.type);
    return wk_error_wrap(wk_gpu_check(memory.type_id), "input '%s' is in GPU memory", input->name);
}

wk_error *wk_input_append(wk_input *input, const void *data, wk_memory memory)
{
    if (memory.size == 0)
        return NULL;
    if (memory.type != TRITONSERVER_MEMORY_CPU && memory.type != TRITONSERVER_MEMORY_CPU_PINNED)
        WK_TRY(check_gpu_memory(input, memory));
    if (!data || memory.size > INT64_MAX - input->byte_size)
        return wk_errorf(WK_INVALID_ARG, "input '%s' cannot have %zu more bytes at address %p",
                         input->name, memory.size, data);
    wk_input_buffer *buffers = wk_arena_make_room(&input->arena, input->buffers, sizeof *buffers,
                                                  input->buffer_count, &input->buffer_capacity);
    if (!buffers)
        return wk_error_no_memory();
    input->buffers = buffers;
    buffers[input->buffer_count++] = (wk_input_buffer){.data = data, .memory = memory};
    input->byte_size += memory.size;
    return NULL;
}

bool wk_input_is_on_gpu(const wk_input *input)
{
    for (uint32_t i = 0; i < input->buffer_count; i++)
        if (wk_memory_is_on_gpu(input->buffers[i].memory))
            return true;
    return false;
}

wk_input *wk_input_for_policy(wk_input *input, const char *policy)
{
    for (wk_input *at = input->next_policy; at && policy; at = at->next_policy)
        if (strcmp(at->name, policy) == 0)
            return at;
    return input;
}

wk_error *wk_input_append_for_policy(wk_input *input, const char *policy, const void *data,
                                     wk_memory memory)
{
    wk_input *found = wk_input_for_policy(input, policy);
    if (found == input) {
        size_t size = strlen(policy) + 1;
        if (!(found = wk_zalloc(sizeof *found + size)))
            return wk_error_no_memory();
        found->request = input->request;
        found->name = memcpy(found + 1, policy, size);
        found->next_policy = input->next_policy;
        input->next_policy = found;
    }
    return wk_error_wrap(wk_input_append(found, data, memory), "host policy of input '%s'",
                         input->name);
}

void wk_input_clear(wk_input *input)
{
    forget_policies(input);
    bool has_prefix = input->is_raw && input->type == WK_TYPE_BYTES;
    input->buffer_count = has_prefix;
    input->byte_size = has_prefix ? sizeof input->raw_length : 0;
    input->buffers[0] =
        (wk_input_buffer){.data = &input->raw_length, .memory.size = sizeof input->raw_length};
}
