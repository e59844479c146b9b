/* tensors.c: see tensors.h. A tensor is a header, its name, its dims and its data, each padded. */
#include "tune/tensors.h"

#define ALIGNMENT ((size_t)16)

typedef struct {
    uint64_t name_size; /* with its NUL; 0 ends a list */
    uint64_t type;      /* at a list's end, whether it was refused */
    uint64_t rank;
    uint64_t data_size;
} header;

static void put(wk_buf *out, const void *bytes, size_t size)
{
    static const char zeros[ALIGNMENT];
    wk_buf_add(out, bytes, size);
    wk_buf_add(out, zeros, wk_align_up(size, ALIGNMENT) - size);
}

void wk_tensors_pack(const wk_client_tensor *tensor, wk_buf *out)
{
    header head = {strlen(tensor->name) + 1, tensor->type, tensor->rank, tensor->data.len};
    put(out, &head, sizeof head);
    put(out, tensor->name, head.name_size);
    put(out, tensor->dims, tensor->rank * sizeof *tensor->dims);
    put(out, tensor->data.ptr, tensor->data.len);
}

void wk_tensors_end_list(bool is_refused, wk_buf *out)
{
    put(out, &(header){.type = is_refused}, sizeof(header));
}

/* NULL if fewer bytes are left. */
static const void *take(wk_str *rest, uint64_t count, size_t size)
{
    if (count > rest->len / size)
        return NULL;
    const char *start = rest->ptr;
    size_t taken = WK_MIN(wk_align_up(count * size, ALIGNMENT), rest->len);
    *rest = (wk_str){start + taken, rest->len - taken};
    return start;
}

static wk_error *unpack_list(wk_str *rest, wk_arena *arena, wk_tensors *out)
{
    *out = (wk_tensors){0};
    uint32_t capacity = 0;
    for (const header *head; (head = take(rest, 1, sizeof *head));) {
        if (!head->name_size) {
            out->is_refused = head->type;
            return NULL;
        }
        wk_client_tensor tensor = {.type = (wk_type)head->type, .rank = head->rank};
        tensor.name = take(rest, head->name_size, 1);
        tensor.dims = take(rest, head->rank, sizeof *tensor.dims);
        tensor.data = (wk_str){take(rest, head->data_size, 1), head->data_size};
        if (!tensor.name || tensor.name[head->name_size - 1] || !tensor.dims || !tensor.data.ptr)
            break;
        out->items = wk_arena_make_room(arena, out->items, sizeof tensor, out->count, &capacity);
        if (!out->items)
            return wk_error_no_memory();
        out->items[out->count++] = tensor;
    }
    return wk_errorf(WK_INTERNAL, "the tensors from the model's process are damaged");
}

wk_error *wk_tensors_unpack(wk_str bytes, wk_arena *arena, wk_tensor_lists *out)
{
    *out = (wk_tensor_lists){0};
    for (uint32_t capacity = 0; bytes.len; out->count++) {
        out->items =
            wk_arena_make_room(arena, out->items, sizeof *out->items, out->count, &capacity);
        if (!out->items)
            return wk_error_no_memory();
        WK_TRY(unpack_list(&bytes, arena, &out->items[out->count]));
    }
    return NULL;
}
