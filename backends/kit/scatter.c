/* scatter.c: decides where the engine writes its outputs, and divides them among the responses. */
#include "kit/batch_internal.h"

#include <inttypes.h>

/* Adds an output to the member's response. *place is where it is made, and then where *buffer is.
 * That may be NULL for size 0. */
static wk_error *add_output(const wk_member *member, const wk_port *port, const int64_t *shape,
                            size_t rank, size_t size, wk_place *place, void **buffer)
{
    TRITONBACKEND_Output *output = NULL;
    bool takes_gpu = wk_is_gpu(*place);
    WK_TRY_HOST(TRITONBACKEND_ResponseOutput(member->response, &output, port->name,
                                             (TRITONSERVER_DataType)port->type, shape,
                                             (uint32_t)rank));
    WK_TRY_HOST(TRITONBACKEND_OutputBuffer(output, buffer, size, &place->type, &place->id));
    if (size && wk_is_gpu(*place) && !takes_gpu)
        return wk_errorf(WK_UNSUPPORTED, "output '%s' was given GPU memory; expected host memory",
                         port->name);
    if (size && !*buffer)
        return wk_errorf(WK_INTERNAL, "output '%s' was given no buffer for its %zu bytes",
                         port->name, size);
    return NULL;
}

/* False if the output is empty or too large to describe: the engine then deals with it. */
static bool foresee(const wk_batch *batch, const wk_run *run, size_t index)
{
    const wk_port *port = &batch->signature->outputs[index];
    int64_t *shape = batch->output_stores[index].shape;
    wk_tensor *tensor = &batch->outputs[index];
    tensor->shape = shape;
    tensor->rank = port->rank;
    tensor->size = port->element_size;
    for (size_t i = 0; i < port->rank; i++) {
        shape[i] = port->dims[i] < 0 ? run->rows : port->dims[i];
        if (__builtin_mul_overflow(tensor->size, shape[i], &tensor->size))
            return false;
    }
    return tensor->size > 0;
}

wk_error *wk_plan_outputs(wk_batch *batch, const wk_run *run, bool place)
{
    /* A response lists its outputs as they are added. So that their order is always the same, none
     * is added early once one has to wait for the run. */
    bool adds_early = run->count == 1;
    for (size_t i = 0; i < batch->signature->output_count; i++) {
        const wk_port *port = &batch->signature->outputs[i];
        wk_store *store = &batch->output_stores[i];
        wk_tensor *tensor = &batch->outputs[i];
        store->reply = NULL;
        store->is_fetched = false;
        tensor->present = false;
        for (size_t j = 0; j < run->count && !tensor->present; j++)
            tensor->present =
                run->members[j].wanted[i] || (port->state && run->members[j].keeps_state);
        /* A state must not pass through a reply, which the caller may share and overwrite. */
        adds_early = adds_early && !port->state;
        /* On a GPU, only a reply is worth placing: the rest is best left where it is made. */
        tensor->on_gpu = wk_is_gpu(batch->home) && port->element_size;
        tensor->placed = tensor->present && place && port->foreseen &&
                         (adds_early || !tensor->on_gpu) && foresee(batch, run, i);
        if (!tensor->placed) {
            adds_early = adds_early && !tensor->present;
            continue;
        }
        store->reply_place = tensor->on_gpu ? batch->home : (wk_place){0};
        if (adds_early)
            WK_TRY(add_output(run->members, port, tensor->shape, tensor->rank, tensor->size,
                              &store->reply_place, &store->reply));
        bool is_in_place = adds_early && wk_suits_in_place(batch, port, store->reply,
                                                           store->reply_place, tensor->size);
        if (tensor->on_gpu) {
            tensor->data = is_in_place && wk_is_gpu(store->reply_place) ? store->reply : NULL;
            continue;
        }
        tensor->data = is_in_place ? store->reply : wk_store_reserve(batch, store, tensor->size);
        if (!tensor->data)
            return wk_error_no_memory();
    }
    return NULL;
}

/* The member's share of a ragged output: its variable dimensions are those of the source input. */
static bool ragged_share(const wk_port *port, const wk_member *member, int64_t *shape,
                         uint64_t *elements)
{
    for (size_t i = 0; i < port->rank; i++)
        shape[i] = port->dims[i] < 0 ? member->pieces[port->source].shape[i] : port->dims[i];
    return wk_shape_elements(shape, port->rank, elements);
}

static wk_error *check_ragged(wk_batch *batch, const wk_run *run, size_t index)
{
    const wk_port *port = &batch->signature->outputs[index];
    const wk_tensor *tensor = &batch->outputs[index];
    uint64_t left = 0;
    bool enough = wk_shape_elements(tensor->shape, tensor->rank, &left);
    for (size_t i = 0; enough && i < run->count; i++) {
        uint64_t share = 0;
        enough = ragged_share(port, &run->members[i], batch->output_stores[index].shape, &share) &&
                 share <= left;
        left -= share;
    }
    /* With elements to spare there is no telling whose they are, unless there is one request. */
    if (enough && (left == 0 || run->count == 1))
        return NULL;
    return wk_errorf(WK_INTERNAL,
                     "model '%s' gave batch output '%s' the shape %s, which does not have the "
                     "elements that the shape of input '%s' calls for",
                     batch->signature->model, port->name,
                     wk_shape_text(tensor->shape, tensor->rank).text,
                     batch->signature->inputs[port->source].name);
}

static bool fits_dims(const wk_port *port, const wk_tensor *tensor)
{
    bool fits = tensor->rank == port->rank;
    for (size_t i = 0; fits && i < port->rank; i++)
        fits = port->dims[i] < 0 || port->dims[i] == tensor->shape[i];
    return fits;
}

/* As in Triton, a shape other than the config's is passed on, provided that it can be divided by
 * rows, that the server need not reshape it, and that it does not come back as an input. */
static wk_error *check_output(wk_batch *batch, const wk_run *run, size_t index)
{
    const wk_signature *signature = batch->signature;
    const wk_port *port = &signature->outputs[index];
    wk_tensor *tensor = &batch->outputs[index];
    int64_t *shape = batch->output_stores[index].shape;
    if (port->ragged)
        return check_ragged(batch, run, index);
    if (tensor->rank == 0) {
        for (size_t i = 0; i < port->rank; i++)
            shape[i] = 1;
        tensor->shape = shape;
        tensor->rank = port->rank;
    }
    bool fits = fits_dims(port, tensor) || (!port->reshaped && !port->state && run->count == 1);
    if (fits && (signature->max_batch_size <= 0 || tensor->shape[0] == run->rows))
        return NULL;
    wk_error *err =
        wk_errorf(WK_INTERNAL, "model '%s' gave output '%s' the shape %s; expected %s",
                  signature->model, port->name, wk_shape_text(tensor->shape, tensor->rank).text,
                  wk_shape_text(port->dims, port->rank).text);
    if (signature->max_batch_size > 0)
        err = wk_error_append(err, " with %" PRId64 " rows, as many as the inputs have", run->rows);
    return err;
}

wk_error *wk_check_outputs(wk_batch *batch, const wk_run *run)
{
    for (size_t i = 0; i < batch->signature->output_count; i++)
        if (batch->outputs[i].present && !batch->outputs[i].placed)
            WK_TRY(check_output(batch, run, i));
    return NULL;
}

/* Takes that many elements off the front of a tensor's data. */
static wk_str take(const wk_port *port, wk_str *rest, uint64_t elements)
{
    wk_str share = {rest->ptr, elements * port->element_size};
    if (port->element_size) {
        if (share.len)
            *rest = (wk_str){rest->ptr + share.len, rest->len - share.len};
        return share;
    }
    size_t before = rest->len;
    for (wk_str element; elements && wk_bytes_next(rest, &element);)
        elements--;
    share.len = before - rest->len;
    return share;
}

static wk_error *add_state(const wk_member *member, const wk_port *port, const int64_t *shape,
                           size_t rank, wk_str share, wk_place made, TRITONBACKEND_State **state)
{
    void *buffer = NULL;
    TRITONSERVER_MemoryType memory = TRITONSERVER_MEMORY_CPU;
    int64_t device = 0;
    WK_TRY_HOST(TRITONBACKEND_StateNew(state, member->request, port->name,
                                       (TRITONSERVER_DataType)port->type, shape, (uint32_t)rank));
    WK_TRY_HOST(TRITONBACKEND_StateBuffer(*state, &buffer, share.len, &memory, &device));
    if (share.len && (!buffer || memory == TRITONSERVER_MEMORY_GPU))
        return wk_errorf(WK_INTERNAL, "state '%s' was given no host memory for its %zu bytes",
                         port->name, share.len);
    return wk_copy(buffer, (wk_place){0}, share.ptr, made, share.len);
}

/* One copy of a whole batch from the GPU costs less than one for each request. */
static wk_error *fetch(wk_batch *batch, size_t index)
{
    const wk_tensor *tensor = &batch->outputs[index];
    wk_store *store = &batch->output_stores[index];
    if (store->is_fetched)
        return NULL;
    if (!wk_store_reserve(batch, store, tensor->size))
        return wk_error_no_memory();
    WK_TRY(wk_copy(store->scratch, (wk_place){0}, tensor->data, batch->home, tensor->size));
    store->is_fetched = true;
    return NULL;
}

static wk_error *add_share(wk_batch *batch, const wk_member *member, size_t index,
                           const int64_t *shape, size_t rank, wk_str share)
{
    const wk_tensor *tensor = &batch->outputs[index];
    wk_place made = tensor->on_gpu ? batch->home : (wk_place){0};
    wk_place chosen = made;
    void *buffer = NULL;
    WK_TRY(add_output(member, &batch->signature->outputs[index], shape, rank, share.len, &chosen,
                      &buffer));
    if (!tensor->on_gpu || wk_is_gpu(chosen) || !share.len || share.len == tensor->size)
        return wk_copy(buffer, chosen, share.ptr, made, share.len);
    WK_TRY(fetch(batch, index));
    const char *whole = batch->output_stores[index].scratch;
    memcpy(buffer, whole + (share.ptr - (const char *)tensor->data), share.len);
    return NULL;
}

static void give(wk_batch *batch, wk_member *member, size_t index, const int64_t *shape,
                 size_t rank, wk_str share)
{
    const wk_port *port = &batch->signature->outputs[index];
    if (!member->err && member->wanted[index])
        member->err = add_share(batch, member, index, shape, rank, share);
    if (!member->err && port->state && member->keeps_state)
        member->err = add_state(member, port, shape, rank, share,
                                batch->outputs[index].on_gpu ? batch->home : (wk_place){0},
                                &member->states[index]);
}

static void update_states(const wk_signature *signature, wk_member *member)
{
    for (size_t i = 0; i < signature->output_count; i++) {
        if (member->states[i] && !member->err)
            member->err = wk_from_host(TRITONBACKEND_StateUpdate(member->states[i]));
        member->states[i] = NULL;
    }
}

static void divide_output(wk_batch *batch, const wk_run *run, size_t index)
{
    const wk_port *port = &batch->signature->outputs[index];
    const wk_tensor *tensor = &batch->outputs[index];
    int64_t *shape = batch->output_stores[index].shape;
    wk_str rest = {tensor->data, tensor->size};
    uint64_t row_elements = 1;
    for (size_t i = 1; !port->ragged && i < port->rank; i++) {
        shape[i] = tensor->shape[i];
        row_elements *= (uint64_t)shape[i];
    }
    for (size_t i = 0; i < run->count; i++) {
        wk_member *member = &run->members[i];
        uint64_t elements = row_elements * (uint64_t)member->rows;
        shape[0] = member->rows;
        if (port->ragged)
            ragged_share(port, member, shape, &elements);
        give(batch, member, index, shape, port->rank, take(port, &rest, elements));
    }
}

void wk_scatter(wk_batch *batch, const wk_run *run)
{
    for (size_t i = 0; i < batch->signature->output_count; i++) {
        const wk_port *port = &batch->signature->outputs[i];
        const wk_tensor *tensor = &batch->outputs[i];
        const wk_store *store = &batch->output_stores[i];
        if (!tensor->present ||
            (store->reply && (store->reply == tensor->data || run->members->err)))
            continue;
        if (store->reply)
            run->members->err = wk_copy(store->reply, store->reply_place, tensor->data,
                                        tensor->on_gpu ? batch->home : (wk_place){0}, tensor->size);
        else if (run->count > 1 || port->ragged)
            divide_output(batch, run, i);
        else
            give(batch, run->members, i, tensor->shape, tensor->rank,
                 (wk_str){tensor->data, tensor->size});
    }
    for (size_t i = 0; batch->signature->state_count && i < run->count; i++)
        update_states(batch->signature, &run->members[i]);
}
