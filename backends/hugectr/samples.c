/* samples.c: see samples.h. */
#include "hugectr/samples.h"

#include "kit/batch.h"

#include <inttypes.h>

typedef struct {
    const char *name;
    TRITONBACKEND_Input *handle;
    uint64_t size;
    uint32_t piece_count;
} input;

void wk_ctr_scratch_clear(wk_buf *buf)
{
    buf->len = 0;
    buf->failed = false;
    if (buf->capacity > WK_SCRATCH_KEPT_BYTES)
        wk_buf_fini(buf);
}

wk_error *wk_ctr_samples_init(wk_ctr_samples *samples, const wk_ctr_model *model)
{
    *samples = (wk_ctr_samples){.model = model};
    samples->columns = calloc(model->network.table_count, sizeof *samples->columns);
    return samples->columns ? NULL : wk_error_no_memory();
}

static void each_buffer(wk_ctr_samples *samples, void (*apply)(wk_buf *))
{
    for (size_t i = 0; samples->columns && i < samples->model->network.table_count; i++) {
        apply(&samples->columns[i].keys);
        apply(&samples->columns[i].counts);
    }
    apply(&samples->dense);
    apply(&samples->offsets);
    apply(&samples->joined);
}

void wk_ctr_samples_fini(wk_ctr_samples *samples)
{
    each_buffer(samples, wk_buf_fini);
    free(samples->columns);
}

void wk_ctr_samples_clear(wk_ctr_samples *samples)
{
    each_buffer(samples, wk_ctr_scratch_clear);
    samples->count = 0;
}

static wk_error *find_input(TRITONBACKEND_Request *request, const char *name, input *out)
{
    *out = (input){.name = name};
    WK_TRY_HOST(TRITONBACKEND_RequestInput(request, name, &out->handle));
    return wk_from_host(TRITONBACKEND_InputProperties(out->handle, NULL, NULL, NULL, NULL,
                                                      &out->size, &out->piece_count));
}

static wk_error *piece_of(const input *tensor, uint32_t index, wk_str *out)
{
    const void *bytes = NULL;
    uint64_t size = 0;
    TRITONSERVER_MemoryType memory = TRITONSERVER_MEMORY_CPU;
    int64_t device = 0;
    WK_TRY_HOST(TRITONBACKEND_InputBuffer(tensor->handle, index, &bytes, &size, &memory, &device));
    *out = (wk_str){bytes, size};
    if (memory != TRITONSERVER_MEMORY_GPU)
        return NULL;
    return wk_errorf(WK_UNSUPPORTED, "input '%s' must be in the CPU's memory", tensor->name);
}

/* Puts the tensor after the buffer's content, and leaves its length as it is. */
static wk_error *stage(const input *tensor, wk_buf *buf, wk_str *out)
{
    char *room = wk_buf_reserve(buf, tensor->size);
    if (!room)
        return wk_error_no_memory();
    *out = (wk_str){room, 0};
    for (uint32_t i = 0; i < tensor->piece_count; i++) {
        wk_str piece = {0};
        WK_TRY(piece_of(tensor, i, &piece));
        piece.len = WK_MIN(piece.len, tensor->size - out->len);
        if (piece.len)
            memcpy(room + out->len, piece.ptr, piece.len);
        out->len += piece.len;
    }
    return NULL;
}

static wk_error *count_samples(const wk_ctr_model *model, size_t offset_count, size_t *out)
{
    size_t tables = model->network.table_count;
    size_t slots = (size_t)model->network.slots;
    if (offset_count < tables || (offset_count - tables) % slots)
        return wk_errorf(WK_INVALID_ARG,
                         WK_CTR_OFFSETS " has %zu offsets; expected %zu for each sample, which is "
                                        "one for each slot, and %zu more, one for each table",
                         offset_count, slots, tables);
    *out = (offset_count - tables) / slots;
    if (model->contract.max_samples && *out > (size_t)model->contract.max_samples)
        return wk_errorf(WK_INVALID_ARG,
                         WK_CTR_OFFSETS " has %zu samples, and max_batch_size is %" PRId64, *out,
                         model->contract.max_samples);
    return NULL;
}

/* Makes room for the table's keys and counts, and stages the counts. */
static wk_error *check_offsets(wk_ctr_column *column, size_t table, const int32_t *all,
                               size_t slots, size_t keys_left)
{
    const int32_t *offsets = all + column->offsets;
    uint32_t *counts = (void *)wk_buf_reserve(&column->counts, slots * sizeof *counts);
    if (!counts)
        return wk_error_no_memory();
    if (offsets[0] != 0)
        return wk_errorf(WK_INVALID_ARG,
                         WK_CTR_OFFSETS "[%zu] is %" PRId32 "; expected 0, where table %zu starts",
                         column->offsets, offsets[0], table);
    for (size_t i = 0; i < slots; i++) {
        if (offsets[i + 1] < offsets[i])
            return wk_errorf(WK_INVALID_ARG,
                             WK_CTR_OFFSETS "[%zu] falls from %" PRId32 " to %" PRId32
                                            ", within table %zu",
                             column->offsets + i + 1, offsets[i], offsets[i + 1], table);
        counts[i] = (uint32_t)(offsets[i + 1] - offsets[i]);
    }
    if ((size_t)offsets[slots] > keys_left)
        return wk_errorf(WK_INVALID_ARG,
                         WK_CTR_OFFSETS "[%zu] is %" PRId32 ", but " WK_CTR_KEYS
                                        " has only %zu keys left for table %zu",
                         column->offsets + slots, offsets[slots], keys_left, table);
    bool has_room = wk_buf_reserve(&column->keys, (size_t)offsets[slots] * sizeof(uint64_t));
    return has_room ? NULL : wk_error_no_memory();
}

static wk_error *check_tables(wk_ctr_samples *samples, const int32_t *offsets, size_t count,
                              size_t key_count)
{
    const wk_ctr_network *network = &samples->model->network;
    size_t at = 0;
    size_t used = 0;
    for (size_t table = 0; table < network->table_count; table++) {
        size_t slots = count * (size_t)network->embeddings[table].slots;
        samples->columns[table].offsets = at;
        WK_TRY(check_offsets(&samples->columns[table], table, offsets, slots, key_count - used));
        used += (size_t)offsets[at + slots];
        at += slots + 1;
    }
    if (used == key_count)
        return NULL;
    return wk_errorf(WK_INVALID_ARG, WK_CTR_KEYS " has %zu keys, but " WK_CTR_OFFSETS " covers %zu",
                     key_count, used);
}

/* Returns the end of what it read. */
static const char *add_keys(wk_buf *to, const char *from, size_t count, bool are_long)
{
    uint64_t *keys = (void *)(to->ptr + to->len);
    to->len += count * sizeof *keys;
    if (are_long && count)
        memcpy(keys, from, count * sizeof *keys);
    for (size_t i = 0; !are_long && i < count; i++) {
        uint32_t key;
        memcpy(&key, from + i * sizeof key, sizeof key);
        keys[i] = key;
    }
    return from + count * (are_long ? sizeof(uint64_t) : sizeof(uint32_t));
}

static void deal_keys(wk_ctr_samples *samples, const char *keys, const int32_t *offsets,
                      size_t count)
{
    const wk_ctr_network *network = &samples->model->network;
    size_t step = network->table_count == 1 ? count : 1; /* one table's keys lie together */
    for (size_t sample = 0; sample < count; sample += step) {
        for (size_t table = 0; table < network->table_count; table++) {
            wk_ctr_column *column = &samples->columns[table];
            size_t slots = (size_t)network->embeddings[table].slots;
            const int32_t *first = offsets + column->offsets + sample * slots;
            keys = add_keys(&column->keys, keys, (size_t)(first[step * slots] - *first),
                            samples->model->contract.has_long_keys);
            column->counts.len += step * slots * sizeof(uint32_t);
        }
    }
}

/* A network without dense features ignores them, as in HugeCTR. */
static wk_error *stage_dense(wk_ctr_samples *samples, TRITONBACKEND_Request *request, size_t count,
                             wk_str *out)
{
    size_t width = (size_t)samples->model->network.dense_width;
    input tensor;
    if (!width)
        return NULL;
    WK_TRY(find_input(request, WK_CTR_DENSE, &tensor));
    WK_TRY(stage(&tensor, &samples->dense, out));
    if (out->len == count * width * sizeof(float))
        return NULL;
    return wk_errorf(WK_INVALID_ARG,
                     WK_CTR_DENSE " has %zu numbers; expected %zu for each of the %zu samples "
                                  "of " WK_CTR_OFFSETS,
                     out->len / sizeof(float), width, count);
}

wk_error *wk_ctr_samples_add(wk_ctr_samples *samples, TRITONBACKEND_Request *request)
{
    const wk_ctr_model *model = samples->model;
    size_t key_size = model->contract.has_long_keys ? sizeof(uint64_t) : sizeof(uint32_t);
    input tensor;
    wk_str offsets = {0};
    wk_str keys = {0};
    wk_str dense = {0};
    size_t count = 0;
    WK_TRY(find_input(request, WK_CTR_OFFSETS, &tensor));
    WK_TRY(stage(&tensor, &samples->offsets, &offsets));
    WK_TRY(count_samples(model, offsets.len / sizeof(int32_t), &count));
    WK_TRY(find_input(request, WK_CTR_KEYS, &tensor));
    WK_TRY(tensor.piece_count == 1 ? piece_of(&tensor, 0, &keys)
                                   : stage(&tensor, &samples->joined, &keys));
    WK_TRY(check_tables(samples, (const void *)offsets.ptr, count, keys.len / key_size));
    WK_TRY(stage_dense(samples, request, count, &dense));

    deal_keys(samples, keys.ptr ? keys.ptr : "", (const void *)offsets.ptr, count);
    samples->dense.len += dense.len;
    samples->count += count;
    return NULL;
}
