/* table.h: finds a sequence by its correlation id. Not thread-safe.
 * Entries live inside their owners. A zeroed table is ready. */
#pragma once

#include "model/request.h"

/* The number 7 and the text "7" are different ids. */
typedef struct {
    const char *text; /* borrowed; NULL for a number */
    uint64_t number;
} wk_sequence_id;

static inline wk_sequence_id wk_sequence_id_of(const wk_request *request)
{
    return request->has_text_correlation
               ? (wk_sequence_id){.text = wk_text_slot_get(&request->correlation_text)}
               : (wk_sequence_id){.number = request->correlation_id};
}

/* 0 and "" stand for no id. */
static inline bool wk_sequence_id_is_set(wk_sequence_id id)
{
    return id.text ? *id.text != '\0' : id.number != 0;
}

/* An id for a message. Use it in place, as in wk_sequence_id_text(id).text. */
typedef struct {
    char text[257];
} wk_sequence_id_string;

wk_sequence_id_string wk_sequence_id_text(wk_sequence_id id);

typedef struct wk_sequence_entry {
    wk_sequence_id id;
    struct wk_sequence_entry *next;
} wk_sequence_entry;

typedef struct {
    wk_sequence_entry **buckets;
    size_t bucket_count; /* a power of two, or 0 */
    size_t count;
} wk_sequence_table;

void wk_sequence_table_fini(wk_sequence_table *table);

/* NULL if there is none. */
wk_sequence_entry *wk_sequence_table_find(const wk_sequence_table *table, wk_sequence_id id);

/* No entry has this one's id yet. */
WK_NODISCARD wk_error *wk_sequence_table_add(wk_sequence_table *table, wk_sequence_entry *entry);
void wk_sequence_table_remove(wk_sequence_table *table, wk_sequence_entry *entry);
