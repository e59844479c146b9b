/* parcel.c: a parcel starts a pooled block, whose rest holds its shape and a small tensor. */
#include "ensemble/parcel.h"

#include "base/pool.h"
#include "model/blocks.h"
#include "model/model.h"
#include "model/spares.h"

#define PARCEL_BYTES 768
#define SMALL_TENSOR_BYTES 512

static wk_pool parcels = WK_POOL_INIT(PARCEL_BYTES);

static wk_parcel *parcel_new(void)
{
    wk_parcel *parcel = wk_pool_get(&parcels);
    if (!parcel)
        return NULL;
    atomic_init(&parcel->references, 1);
    parcel->buffers = &parcel->own_buffer;
    parcel->buffer_count = 0;
    parcel->byte_size = 0;
    parcel->policies = NULL;
    parcel->mark = NULL;
    parcel->parameters = (wk_parameters){0};
    parcel->heap = NULL;
    parcel->block = NULL;
    wk_arena_init_after(&parcel->arena, parcel, sizeof *parcel, PARCEL_BYTES);
    return parcel;
}

wk_parcel *wk_parcel_ref(wk_parcel *parcel)
{
    /* Relaxed: the caller's own reference keeps the parcel alive. */
    if (parcel)
        atomic_fetch_add_explicit(&parcel->references, 1, memory_order_relaxed);
    return parcel;
}

void wk_parcel_unref(wk_parcel *parcel)
{
    /* Acquire and release: every use of the parcel precedes its reuse. */
    if (!parcel || atomic_fetch_sub_explicit(&parcel->references, 1, memory_order_acq_rel) > 1)
        return;
    wk_spare_give(parcel->heap);
    if (parcel->block)
        wk_block_give_back(parcel->block);
    wk_arena_fini(&parcel->arena);
    wk_pool_put(&parcels, parcel);
}

/* Leaves data NULL without memory. */
static wk_input_buffer make_room(wk_parcel *parcel, wk_memory wanted)
{
    if (wanted.type != TRITONSERVER_MEMORY_CPU) {
        wk_block *block = parcel->block = wk_block_take_near(wanted);
        return block ? (wk_input_buffer){block->data, block->memory} : (wk_input_buffer){0};
    }
    if (wanted.size > SMALL_TENSOR_BYTES)
        parcel->heap = wk_spare_take(wanted.size);
    return (wk_input_buffer){.data = wanted.size > SMALL_TENSOR_BYTES
                                         ? parcel->heap
                                         : wk_arena_alloc(&parcel->arena, wanted.size),
                             .memory.size = wanted.size};
}

static TRITONSERVER_Error *allocate(wk_allocator *allocator, const char *name, size_t size,
                                    TRITONSERVER_MemoryType preferred, int64_t preferred_id,
                                    void *data, void **buffer, void **buffer_data,
                                    TRITONSERVER_MemoryType *type, int64_t *type_id)
{
    (void)allocator, (void)data;
    *buffer = *buffer_data = NULL;
    *type = TRITONSERVER_MEMORY_CPU;
    *type_id = 0;
    if (!size)
        return NULL;
    wk_parcel *parcel = parcel_new();
    if (parcel) {
        parcel->own_buffer = make_room(
            parcel, (wk_memory){.size = size, .type = preferred, .type_id = preferred_id});
        *buffer = (void *)parcel->own_buffer.data;
    }
    if (!parcel || !*buffer) {
        wk_parcel_unref(parcel);
        return wk_error_out(wk_errorf(
            WK_UNAVAILABLE, "out of memory for the %zu bytes of output '%s'", size, name));
    }
    *type = parcel->own_buffer.memory.type;
    *type_id = parcel->own_buffer.memory.type_id;
    parcel->buffer_count = 1;
    parcel->byte_size = size;
    *buffer_data = parcel;
    return NULL;
}

static TRITONSERVER_Error *release(wk_allocator *allocator, void *buffer, void *buffer_data,
                                   size_t size, TRITONSERVER_MemoryType type, int64_t type_id)
{
    (void)allocator, (void)buffer, (void)size, (void)type, (void)type_id;
    wk_parcel_unref(buffer_data);
    return NULL;
}

static TRITONSERVER_Error *query(wk_allocator *allocator, void *data, const char *name,
                                 size_t *size, TRITONSERVER_MemoryType *type, int64_t *type_id)
{
    (void)allocator, (void)data, (void)name, (void)size, (void)type, (void)type_id;
    return NULL; /* what is proposed will do */
}

wk_allocator wk_parcel_allocator = {.allocate = allocate, .release = release, .query = query};

wk_parcel *wk_parcel_of_input(const wk_request *request, const wk_input *input)
{
    wk_parcel *parcel = parcel_new();
    if (!parcel)
        return NULL;
    parcel->type = input->type;
    parcel->is_batched = request->model->info.max_batch_size > 0;
    parcel->rank = input->inner_rank;
    parcel->dims = input->inner_dims;
    parcel->buffers = input->buffers;
    parcel->buffer_count = input->buffer_count;
    parcel->byte_size = input->byte_size;
    parcel->policies = input->next_policy;
    return parcel;
}

wk_parcel *wk_parcel_of_output(const wk_output *output)
{
    wk_parcel *parcel = output->data ? wk_parcel_ref(output->allocator_data) : parcel_new();
    if (!parcel)
        return NULL;
    parcel->type = output->type;
    parcel->is_batched = output->response->factory->model->info.max_batch_size > 0;
    parcel->rank = output->rank;
    parcel->dims = wk_arena_copy(&parcel->arena, output->dims, output->rank * sizeof(int64_t));
    if (parcel->dims)
        return parcel;
    wk_parcel_unref(parcel);
    return NULL;
}

wk_shape wk_parcel_shape(const wk_parcel *parcel, wk_shape pattern, bool reader_batches,
                         wk_arena *arena)
{
    wk_shape shape = {.dims = parcel->dims, .rank = parcel->rank};
    if (reader_batches == parcel->is_batched)
        return shape;
    if (parcel->is_batched) {
        bool is_one_row = shape.rank > 0 && shape.dims[0] == 1;
        if (is_one_row && !wk_shape_allows(pattern, shape.dims, shape.rank))
            return (wk_shape){.dims = shape.dims + 1, .rank = shape.rank - 1};
        return shape;
    }
    wk_shape row = {.dims = pattern.dims + 1, .rank = pattern.rank - 1};
    if (!wk_shape_allows(row, shape.dims, shape.rank))
        return shape;
    int64_t *dims = wk_arena_alloc(arena, pattern.rank * sizeof *dims);
    for (uint32_t i = 0; dims && i < pattern.rank; i++)
        dims[i] = i ? shape.dims[i - 1] : 1;
    return (wk_shape){.dims = dims, .rank = pattern.rank};
}

const wk_sequence_mark *wk_sequence_mark_copy(const wk_sequence_mark *mark, wk_arena *arena)
{
    wk_sequence_mark *copy = wk_arena_copy(arena, mark, sizeof *mark);
    if (!copy || !mark->text)
        return copy;
    copy->text = wk_arena_text(arena, wk_str_of(mark->text));
    return copy->text ? copy : NULL;
}

wk_sequence_mark wk_sequence_mark_of(const wk_request *request)
{
    return (wk_sequence_mark){.flags = request->flags,
                              .id = request->correlation_id,
                              .text = request->has_text_correlation
                                          ? wk_text_slot_get(&request->correlation_text)
                                          : NULL};
}
