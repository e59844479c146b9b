/* table.c: chained buckets, at least as many as entries. */
#include "sequence/table.h"

#include <inttypes.h>
#include <stdio.h>

#define FIRST_BUCKET_COUNT ((size_t)16)

wk_sequence_id_string wk_sequence_id_text(wk_sequence_id id)
{
    wk_sequence_id_string out;
    if (id.text)
        snprintf(out.text, sizeof out.text, "%s", id.text);
    else
        snprintf(out.text, sizeof out.text, "%" PRIu64, id.number);
    return out;
}

void wk_sequence_table_fini(wk_sequence_table *table)
{
    free((void *)table->buckets);
    *table = (wk_sequence_table){0};
}

static wk_sequence_entry **bucket_of(const wk_sequence_table *table, wk_sequence_id id)
{
    uint64_t hash = wk_str_hash(id.text ? wk_str_of(id.text)
                                        : (wk_str){(const char *)&id.number, sizeof id.number});
    return &table->buckets[(hash ^ hash >> 32) & (table->bucket_count - 1)];
}

static bool are_equal(wk_sequence_id a, wk_sequence_id b)
{
    if (!a.text || !b.text)
        return a.text == b.text && a.number == b.number;
    return strcmp(a.text, b.text) == 0;
}

wk_sequence_entry *wk_sequence_table_find(const wk_sequence_table *table, wk_sequence_id id)
{
    wk_sequence_entry *entry = table->count ? *bucket_of(table, id) : NULL;
    while (entry && !are_equal(entry->id, id))
        entry = entry->next;
    return entry;
}

static void link_entry(wk_sequence_table *table, wk_sequence_entry *entry)
{
    wk_sequence_entry **bucket = bucket_of(table, entry->id);
    entry->next = *bucket;
    *bucket = entry;
    table->count++;
}

static wk_error *grow(wk_sequence_table *table)
{
    wk_sequence_table grown = {.bucket_count = WK_MAX(table->bucket_count * 2, FIRST_BUCKET_COUNT)};
    grown.buckets = (wk_sequence_entry **)calloc(grown.bucket_count, sizeof(wk_sequence_entry *));
    if (!grown.buckets)
        return wk_error_no_memory();
    for (size_t i = 0; i < table->bucket_count; i++) {
        for (wk_sequence_entry *entry = table->buckets[i], *next; entry; entry = next) {
            next = entry->next;
            link_entry(&grown, entry);
        }
    }
    free((void *)table->buckets);
    *table = grown;
    return NULL;
}

wk_error *wk_sequence_table_add(wk_sequence_table *table, wk_sequence_entry *entry)
{
    if (table->count == table->bucket_count)
        WK_TRY(grow(table));
    link_entry(table, entry);
    return NULL;
}

void wk_sequence_table_remove(wk_sequence_table *table, wk_sequence_entry *entry)
{
    wk_sequence_entry **link = bucket_of(table, entry->id);
    while (*link != entry)
        link = &(*link)->next;
    *link = entry->next;
    table->count--;
}
