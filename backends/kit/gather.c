/* gather.c: reads each request's inputs and joins them. Types, ranks and sizes are checked again
 * here, whatever the server has done, because the engine reads as far as the shape says. */
#include "kit/batch_internal.h"

#include <inttypes.h>

/* *place is where the buffer is wanted, and then where it is. */
static wk_error *read_buffer(const wk_port *port, const wk_piece *piece, uint32_t index,
                             wk_place *place, wk_str *out)
{
    const void *data = NULL;
    uint64_t size = 0;
    bool takes_gpu = wk_is_gpu(*place);
    WK_TRY_HOST(
        TRITONBACKEND_InputBuffer(piece->handle, index, &data, &size, &place->type, &place->id));
    if (wk_is_gpu(*place) && !takes_gpu)
        return wk_errorf(WK_UNSUPPORTED, "input '%s' is in GPU memory; expected host memory",
                         port->name);
    *out = (wk_str){data, size};
    return NULL;
}

static wk_error *wrong_buffers(const wk_port *port, const wk_piece *piece)
{
    return wk_errorf(WK_INTERNAL, "the buffers of input '%s' do not add up to its %zu bytes",
                     port->name, piece->size);
}

/* Writes exactly piece->size bytes. */
static wk_error *copy_piece(const wk_port *port, const wk_piece *piece, char *to, wk_place to_place)
{
    if (piece->buffer_count == 1)
        return wk_copy(to, to_place, piece->data, piece->place, piece->size);
    size_t copied = 0;
    for (uint32_t i = 0; i < piece->buffer_count; i++) {
        wk_str buffer = {0};
        wk_place place = to_place;
        WK_TRY(read_buffer(port, piece, i, &place, &buffer));
        if (buffer.len > piece->size - copied)
            return wrong_buffers(port, piece);
        WK_TRY(wk_copy(to + copied, to_place, buffer.ptr, place, buffer.len));
        copied += buffer.len;
    }
    return copied == piece->size ? NULL : wrong_buffers(port, piece);
}

static wk_error *check_strings(wk_batch *batch, const wk_port *port, const wk_piece *piece)
{
    wk_str rest = {piece->data, piece->size};
    if (piece->buffer_count != 1) {
        char *joined = wk_buf_reserve(&batch->joined, piece->size);
        if (!joined) {
            wk_buf_fini(&batch->joined);
            return wk_error_no_memory();
        }
        batch->holds_excess |= batch->joined.capacity > WK_SCRATCH_KEPT_BYTES;
        WK_TRY(copy_piece(port, piece, joined, (wk_place){0}));
        rest.ptr = joined;
    }
    uint64_t found = 0;
    for (wk_str element; wk_bytes_next(&rest, &element);)
        found++;
    if (rest.len)
        return wk_errorf(WK_INVALID_ARG,
                         "incomplete string data for inference input '%s': the %zu bytes after "
                         "string %" PRIu64 " are not a 4-byte length and that many bytes",
                         port->name, rest.len, found);
    if (found != piece->elements)
        return wk_errorf(WK_INVALID_ARG,
                         "expected %" PRIu64 " strings for inference input '%s', got %" PRIu64,
                         piece->elements, port->name, found);
    return NULL;
}

static wk_error *check_data(wk_batch *batch, const wk_port *port, wk_piece *piece)
{
    if (piece->buffer_count == 1) {
        wk_str buffer = {0};
        bool is_read_here = port->element_size == 0 || port->scalar;
        piece->place = is_read_here ? (wk_place){0} : batch->home;
        WK_TRY(read_buffer(port, piece, 0, &piece->place, &buffer));
        if (buffer.len != piece->size)
            return wrong_buffers(port, piece);
        piece->data = buffer.ptr;
        /* Some releases of Triton pad a correlation id's string to a fixed size. */
        wk_str id;
        if (port->control && port->element_size == 0 && wk_bytes_next(&buffer, &id))
            piece->size -= buffer.len;
    }
    if (port->element_size == 0)
        return check_strings(batch, port, piece);
    uint64_t expected = 0;
    if (!__builtin_mul_overflow(piece->elements, port->element_size, &expected) &&
        expected == piece->size)
        return NULL;
    return wk_errorf(WK_INVALID_ARG,
                     "input byte size mismatch for input '%s' for model '%s'. Expected %" PRIu64
                     " elements of %" PRIu32 " bytes, got %zu bytes",
                     port->name, batch->signature->model, piece->elements, port->element_size,
                     piece->size);
}

/* Requests tend to list their inputs in the same order, so the last one's is tried first. */
static size_t find_input(wk_batch *batch, uint32_t position, const char *name)
{
    const wk_signature *signature = batch->signature;
    size_t index = batch->input_order[position];
    if (strcmp(signature->inputs[index].name, name) == 0)
        return index;
    index = wk_port_find(signature->inputs, signature->request_input_count, name);
    if (index < signature->request_input_count)
        batch->input_order[position] = index;
    return index;
}

static wk_error *read_input(wk_batch *batch, wk_member *member, uint32_t position)
{
    const wk_signature *signature = batch->signature;
    wk_piece piece = {0};
    const char *name = NULL;
    TRITONSERVER_DataType type = TRITONSERVER_TYPE_INVALID;
    uint32_t rank = 0;
    uint64_t size = 0;
    WK_TRY_HOST(TRITONBACKEND_RequestInputByIndex(member->request, position, &piece.handle));
    WK_TRY_HOST(TRITONBACKEND_InputProperties(piece.handle, &name, &type, &piece.shape, &rank,
                                              &size, &piece.buffer_count));
    piece.size = size;

    size_t index = find_input(batch, position, name);
    if (index == signature->request_input_count)
        return wk_errorf(WK_INVALID_ARG, "unexpected inference input '%s' for model '%s'", name,
                         signature->model);
    const wk_port *port = &signature->inputs[index];
    if ((wk_type)type != port->type || rank != port->rank ||
        !wk_shape_elements(piece.shape, rank, &piece.elements))
        return wk_errorf(WK_INVALID_ARG, "input '%s' is %s %s, expected %s %s", name,
                         wk_type_name((wk_type)type), wk_shape_text(piece.shape, rank).text,
                         wk_type_name(port->type), wk_shape_text(port->dims, port->rank).text);
    if (signature->max_batch_size > 0) {
        if (position == 0)
            member->rows = piece.shape[0];
        if (piece.shape[0] != member->rows || member->rows > signature->max_batch_size)
            return wk_errorf(WK_INVALID_ARG,
                             "input '%s' has batch size %" PRId64 "; expected the same for every "
                             "input, and at most %" PRId64,
                             name, piece.shape[0], signature->max_batch_size);
    }
    WK_TRY(check_data(batch, port, &piece));
    member->pieces[index] = piece;
    return NULL;
}

static wk_error *read_inputs(wk_batch *batch, wk_member *member)
{
    const wk_signature *signature = batch->signature;
    uint32_t count = 0;
    WK_TRY_HOST(TRITONBACKEND_RequestInputCount(member->request, &count));
    if (count > signature->request_input_count)
        return wk_errorf(WK_INVALID_ARG, "expected %zu inputs but got %" PRIu32 " for model '%s'",
                         signature->request_input_count, count, signature->model);
    member->rows = 1;
    for (size_t i = 0; i < signature->request_input_count; i++)
        member->pieces[i].handle = NULL;
    for (uint32_t i = 0; i < count; i++)
        WK_TRY(read_input(batch, member, i));
    for (size_t i = 0; i < signature->request_input_count; i++)
        if (!member->pieces[i].handle && !signature->inputs[i].optional)
            return wk_errorf(WK_INVALID_ARG, "missing input '%s' for model '%s'",
                             signature->inputs[i].name, signature->model);
    return NULL;
}

static wk_error *read_wanted(const wk_signature *signature, wk_member *member)
{
    uint32_t count = 0;
    WK_TRY_HOST(TRITONBACKEND_RequestOutputCount(member->request, &count));
    size_t offered = signature->public_output_count;
    bool all = count == offered; /* the names are valid and distinct */
    member->keeps_state = signature->state_count && (count || all);
    for (size_t i = 0; i < offered; i++)
        member->wanted[i] = all;
    for (uint32_t i = 0; !all && i < count; i++) {
        const char *name = NULL;
        WK_TRY_HOST(TRITONBACKEND_RequestOutputName(member->request, i, &name));
        size_t index = wk_port_find(signature->outputs, offered, name);
        if (index == offered)
            return wk_errorf(WK_INVALID_ARG, "unexpected inference output '%s' for model '%s'",
                             name, signature->model);
        member->wanted[index] = true;
    }
    return NULL;
}

wk_error *wk_member_read(wk_batch *batch, wk_member *member)
{
    /* Triton has no answer for the requests that it makes itself, and nobody cancels those. */
    bool cancelled = false;
    TRITONSERVER_Error *unknown = TRITONBACKEND_RequestIsCancelled(member->request, &cancelled);
    if (unknown)
        TRITONSERVER_ErrorDelete(unknown);
    else if (cancelled && !batch->calls->remembers_rows)
        return wk_errorf(WK_CANCELLED, "the request was cancelled");
    WK_TRY(read_inputs(batch, member));
    return read_wanted(batch->signature, member);
}

bool wk_members_match(const wk_signature *signature, const wk_member *a, const wk_member *b)
{
    for (size_t i = 0; i < signature->request_input_count; i++) {
        const wk_port *port = &signature->inputs[i];
        if (!a->pieces[i].handle != !b->pieces[i].handle)
            return false;
        for (size_t j = 1; a->pieces[i].handle && !port->ragged && j < port->rank; j++)
            if (a->pieces[i].shape[j] != b->pieces[i].shape[j])
                return false;
    }
    return true;
}

/* The engine takes one value for the whole run, so every row must hold the same. */
static wk_error *reduce_to_scalar(const wk_port *port, wk_tensor *tensor)
{
    wk_str rest = {tensor->data, tensor->size};
    wk_str element;
    size_t first = port->element_size;
    if (first == 0 && wk_bytes_next(&rest, &element))
        first = tensor->size - rest.len;
    if (first == 0 || tensor->size < first ||
        memcmp(tensor->data, (char *)tensor->data + first, tensor->size - first) != 0)
        return wk_errorf(WK_INVALID_ARG,
                         "input '%s' is a scalar in the model; expected the same value in each row",
                         port->name);
    tensor->rank = 0;
    tensor->size = first;
    return NULL;
}

static bool is_any_on_gpu(const wk_run *run, size_t index)
{
    for (size_t i = 0; i < run->count; i++)
        if (wk_is_gpu(run->members[i].pieces[index].place))
            return true;
    return false;
}

/* Pieces that are all on the host are joined there, and then cross to the GPU in one copy. */
static wk_error *join_data(wk_batch *batch, const wk_run *run, size_t index)
{
    const wk_port *port = &batch->signature->inputs[index];
    const wk_piece *first = &run->members->pieces[index];
    wk_store *store = &batch->input_stores[index];
    wk_tensor *tensor = &batch->inputs[index];
    if (run->count == 1 && first->buffer_count == 1 &&
        wk_suits_in_place(batch, port, first->data, first->place, first->size)) {
        tensor->data = (void *)first->data;
        tensor->on_gpu = wk_is_gpu(first->place);
        return NULL;
    }
    bool joins_on_gpu = wk_is_gpu(batch->home) && is_any_on_gpu(run, index);
    char *to = joins_on_gpu ? wk_store_borrow_gpu(batch, store, tensor->size) : NULL;
    tensor->on_gpu = to != NULL;
    if (!to && !(to = wk_store_reserve(batch, store, tensor->size)))
        return wk_error_no_memory();
    tensor->data = to;
    for (size_t i = 0; i < run->count; i++) {
        const wk_piece *piece = &run->members[i].pieces[index];
        WK_TRY(copy_piece(port, piece, to, tensor->on_gpu ? batch->home : (wk_place){0}));
        to += piece->size;
    }
    return NULL;
}

static wk_error *join_input(wk_batch *batch, const wk_run *run, size_t index)
{
    const wk_port *port = &batch->signature->inputs[index];
    const wk_piece *first = &run->members->pieces[index];
    wk_tensor *tensor = &batch->inputs[index];
    tensor->present = first->handle != NULL;
    if (!tensor->present)
        return NULL;

    uint64_t elements = 0; /* no more than the bytes */
    tensor->size = 0;
    for (size_t i = 0; i < run->count; i++) {
        const wk_piece *piece = &run->members[i].pieces[index];
        elements += piece->elements;
        if (__builtin_add_overflow(tensor->size, piece->size, &tensor->size))
            return wk_error_no_memory();
    }
    int64_t *shape = batch->input_stores[index].shape;
    tensor->shape = shape;
    tensor->rank = port->ragged ? 1 : port->rank;
    for (size_t i = 0; i < port->rank; i++)
        shape[i] = first->shape[i];
    if (port->ragged)
        shape[0] = (int64_t)elements;
    else if (run->count > 1)
        shape[0] = run->rows;
    WK_TRY(join_data(batch, run, index));
    return port->scalar ? reduce_to_scalar(port, tensor) : NULL;
}

wk_error *wk_gather(wk_batch *batch, const wk_run *run)
{
    const wk_signature *signature = batch->signature;
    for (size_t i = 0; i < signature->request_input_count; i++)
        WK_TRY(join_input(batch, run, i));
    for (size_t i = signature->request_input_count; i < signature->input_count; i++)
        WK_TRY(wk_make_batch_input(batch, run, i));
    return NULL;
}
