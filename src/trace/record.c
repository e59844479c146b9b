/* record.c: see record.h. */
#include "trace/record.h"

#include <stdatomic.h>

#define BLOCK_SIZE ((size_t)4096) /* holds the timestamps of a plain request too */

/* Tensors may take only this much of each bound, so that they never crowd out timestamps. */
#define TENSOR_SHARE(bound) ((bound) / 8 * 7)

static atomic_size_t total_size; /* it orders nothing */

static bool reserve(size_t size, size_t bound)
{
    size_t before = atomic_load_explicit(&total_size, memory_order_relaxed);
    do {
        if (before + size > bound)
            return false;
    } while (!atomic_compare_exchange_weak_explicit(&total_size, &before, before + size,
                                                    memory_order_relaxed, memory_order_relaxed));
    return true;
}

static void give_back(size_t size)
{
    atomic_fetch_sub_explicit(&total_size, size, memory_order_relaxed);
}

wk_record *wk_record_new(void)
{
    if (!reserve(BLOCK_SIZE, WK_RECORDS_MAX_BYTES))
        return NULL;
    wk_record *record = malloc(BLOCK_SIZE);
    if (!record) {
        give_back(BLOCK_SIZE);
        return NULL;
    }
    *record = (wk_record){.size = BLOCK_SIZE};
    wk_arena_init_after(&record->arena, record, sizeof *record, BLOCK_SIZE);
    return record;
}

void wk_record_free(wk_record *record)
{
    size_t size = record->size;
    wk_arena_fini(&record->arena);
    free(record);
    give_back(size);
}

/* Something that an event points to. */
typedef struct {
    void *pointer_at;
    size_t size;
} part;

static part text_part(const char **text)
{
    return (part){(void *)text, strlen(*text) + 1};
}

static size_t list_parts(wk_event *event, part parts[4])
{
    size_t count = 0;
    parts[count++] = text_part(&event->name);
    if (event->kind == WK_EVENT_REQUEST) {
        parts[count++] = text_part(&event->request.model);
        parts[count++] = text_part(&event->request.id);
    } else if (event->kind == WK_EVENT_TENSOR) {
        parts[count++] = text_part(&event->tensor.name);
        parts[count++] = (part){(void *)&event->tensor.shape, event->tensor.rank * sizeof(int64_t)};
        parts[count++] = (part){(void *)&event->tensor.data.ptr, event->tensor.data.len};
    }
    return count;
}

uint64_t wk_record_add(wk_record *record, const wk_event *event)
{
    wk_event copy = *event;
    copy.next = NULL;
    copy.number = record->last_event ? record->last_event->number + 1 : 1;
    part parts[4];
    size_t count = list_parts(&copy, parts);
    const size_t head_size = wk_align_up(sizeof copy, WK_ARENA_ALIGNMENT);
    size_t size = head_size;
    for (size_t i = 0; i < count; i++)
        size += wk_align_up(WK_MIN(parts[i].size, WK_RECORD_MAX_BYTES), WK_ARENA_ALIGNMENT);

    bool is_tensor = event->kind == WK_EVENT_TENSOR;
    if (copy.number > WK_RECORD_MAX_EVENTS ||
        record->size + size >
            (is_tensor ? TENSOR_SHARE(WK_RECORD_MAX_BYTES) : WK_RECORD_MAX_BYTES) ||
        !reserve(size, is_tensor ? TENSOR_SHARE(WK_RECORDS_MAX_BYTES) : WK_RECORDS_MAX_BYTES))
        return 0;
    wk_event *kept = wk_arena_alloc(&record->arena, size);
    if (!kept) {
        give_back(size);
        return 0;
    }
    record->size += size;

    char *next = (char *)kept + head_size;
    for (size_t i = 0; i < count; i++) {
        const void *source;
        memcpy((void *)&source, parts[i].pointer_at, sizeof source);
        if (parts[i].size)
            memcpy(next, source, parts[i].size);
        memcpy(parts[i].pointer_at, (void *)&next, sizeof next);
        next += wk_align_up(parts[i].size, WK_ARENA_ALIGNMENT);
    }
    *kept = copy;
    *(record->last_event ? &record->last_event->next : &record->events) = kept;
    record->last_event = kept;
    return copy.number;
}
