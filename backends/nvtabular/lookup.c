/* lookup.c: finds keys in the tables that whelk_nvtabular/tables.py builds.
 * A key that is in row r gives r + x, and any other gives y. A table stores r + 1, and 0 for none.
 * Keys go in groups: the slots of a whole group are asked of memory before the first is read. */
#include "nvtabular/step.h"

#define GROUP 32

typedef struct __attribute__((packed)) {
    uint64_t key; /* for a text, its hash */
    uint32_t entry;
} slot;

static int64_t answer(const wk_nvt_step *step, uint32_t entry)
{
    return entry ? (int64_t)((uint64_t)step->x.whole + entry - 1) : step->y.whole;
}

/* The table has an entry for each integer from z up. */
static void find_in_range(const wk_nvt_step *step, const wk_nvt_column *in, wk_nvt_number *out)
{
    const uint32_t *entries = (const void *)step->table.ptr;
    size_t size = step->table.len / sizeof *entries;
    for (size_t start = 0; start < in->count; start += GROUP) {
        size_t count = WK_MIN((size_t)GROUP, in->count - start);
        uint64_t places[GROUP];
        for (size_t i = 0; i < count; i++) {
            places[i] = (uint64_t)in->ints[start + i] - (uint64_t)step->z.whole;
            if (places[i] < size)
                __builtin_prefetch(&entries[places[i]]);
        }
        for (size_t i = 0; i < count; i++)
            out[start + i].whole = answer(step, places[i] < size ? entries[places[i]] : 0);
    }
}

/* A sum of powers, since NumPy can make that of millions of texts at once. */
static uint64_t hash_text(wk_str text)
{
    uint64_t sum = 0;
    for (size_t i = text.len; i-- > 0;)
        sum = (sum + (uint8_t)text.ptr[i] + 1) * 0x9E3779B97F4A7C15U;
    return sum;
}

static bool is_text_at(const wk_nvt_column *texts, size_t row, wk_str text)
{
    return text.ptr && row < texts->count && wk_str_eq(texts->texts[row], text);
}

/* Linear probing that does not wrap: a key's home is among the first z slots, and more follow.
 * Texts are compared with those of the second argument. */
static inline void find_hashed(const wk_nvt_step *step, const wk_nvt_column *in, bool are_texts,
                               wk_nvt_number *out)
{
    const slot *slots = (const void *)step->table.ptr;
    size_t size = step->table.len / sizeof *slots;
    for (size_t start = 0; start < in->count; start += GROUP) {
        size_t count = WK_MIN((size_t)GROUP, in->count - start);
        uint64_t keys[GROUP];
        size_t homes[GROUP];
        for (size_t i = 0; i < count; i++) {
            keys[i] = are_texts ? hash_text(in->texts[start + i]) : (uint64_t)in->ints[start + i];
            homes[i] = (wk_nvt_mix(keys[i]) >> 32) * (uint32_t)step->z.whole >> 32;
            if (homes[i] < size)
                __builtin_prefetch(&slots[homes[i]]);
        }
        for (size_t i = 0; i < count; i++) {
            uint32_t found = 0;
            for (size_t at = homes[i]; !found && at < size && slots[at].entry; at++)
                if (slots[at].key == keys[i] &&
                    (!are_texts || is_text_at(&in[1], slots[at].entry - 1, in->texts[start + i])))
                    found = slots[at].entry;
            out[start + i].whole = answer(step, found);
        }
    }
}

static void find_whole(const wk_nvt_step *step, const wk_nvt_column *in, wk_nvt_number *out)
{
    find_hashed(step, in, false, out);
}

static void find_text(const wk_nvt_step *step, const wk_nvt_column *in, wk_nvt_number *out)
{
    find_hashed(step, in, true, out);
}

const wk_nvt_operation wk_nvt_lookup_operations[] = {
    {.name = "find_in_range", .takes = "i", .gives = 'i', .mapping = find_in_range},
    {.name = "find_whole", .takes = "i", .gives = 'i', .mapping = find_whole},
    {.name = "find_text", .takes = "tt", .gives = 'i', .mapping = find_text},
    {0},
};
