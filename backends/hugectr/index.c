/* index.c: a large index misses the cache at each key, so each loop asks for its memory some keys
 * ahead, and the misses overlap. */
#include "hugectr/index.h"

#include <sys/mman.h>

#define AHEAD 16
#define PLACES_PER_KEY 5 /* up to this an array is no larger than the hash table */

static size_t bytes_of(const wk_ctr_index *index, bool is_array)
{
    return index->size * (is_array ? sizeof *index->rows : sizeof *index->buckets);
}

wk_error *wk_ctr_index_init(wk_ctr_index *index, uint64_t count, int64_t least, int64_t greatest)
{
    uint64_t span = count ? (uint64_t)greatest - (uint64_t)least : 0;
    bool is_array = span <= count * PLACES_PER_KEY;
    *index =
        (wk_ctr_index){.least = (uint64_t)least, .size = is_array ? span + 1 : count * 5 / 3 + 1};
    size_t size = bytes_of(index, is_array);
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return wk_errorf(WK_UNAVAILABLE, "out of memory for the %zu bytes of its index", size);
    madvise(memory, size, MADV_HUGEPAGE);
    if (is_array)
        index->rows = memory;
    else
        index->buckets = memory;
    return NULL;
}

void wk_ctr_index_fini(wk_ctr_index *index)
{
    if (index->rows)
        munmap(index->rows, bytes_of(index, true));
    if (index->buckets)
        munmap(index->buckets, bytes_of(index, false));
}

/* The mix is SplitMix64's, as keys often differ only in their high or low bits. */
static inline wk_ctr_bucket *home_of(const wk_ctr_index *index, uint64_t key)
{
    key = (key ^ key >> 30) * 0xbf58476d1ce4e5b9U;
    key = (key ^ key >> 27) * 0x94d049bb133111ebU;
    return index->buckets + (uint64_t)((unsigned __int128)key * index->size >> 64);
}

/* The key's bucket, or the empty one where it would go. There are more buckets than keys. */
static inline wk_ctr_bucket *bucket_of(const wk_ctr_index *index, uint64_t key)
{
    wk_ctr_bucket *bucket = home_of(index, key);
    while (bucket->row && bucket->key != key)
        if (++bucket == index->buckets + index->size)
            bucket = index->buckets;
    return bucket;
}

static inline void prefetch(const wk_ctr_index *index, uint64_t key)
{
    if (index->buckets)
        __builtin_prefetch(home_of(index, key));
    else if (key - index->least < index->size)
        __builtin_prefetch(index->rows + (key - index->least));
}

bool wk_ctr_index_add(wk_ctr_index *index, const uint64_t *keys, size_t count, uint32_t first_row,
                      uint64_t *repeats)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t row = first_row + (uint32_t)i + 1;
        if (i + AHEAD < count)
            prefetch(index, keys[i + AHEAD]);
        if (index->buckets) {
            wk_ctr_bucket *bucket = bucket_of(index, keys[i]);
            *repeats += bucket->row != 0;
            if (!bucket->row)
                *bucket = (wk_ctr_bucket){keys[i], row};
            continue;
        }
        if (keys[i] - index->least >= index->size)
            return false;
        uint32_t *place = index->rows + (keys[i] - index->least);
        *repeats += *place != 0;
        if (!*place)
            *place = row;
    }
    return true;
}

void wk_ctr_index_find(const wk_ctr_index *index, uint64_t *keys, size_t count)
{
    for (size_t i = 0; i < AHEAD && i < count; i++)
        prefetch(index, keys[i]);
    for (size_t i = 0; i < count; i++) {
        uint64_t place = keys[i] - index->least;
        if (i + AHEAD < count)
            prefetch(index, keys[i + AHEAD]);
        if (index->buckets)
            keys[i] = bucket_of(index, keys[i])->row;
        else
            keys[i] = place < index->size ? index->rows[place] : 0;
    }
}
