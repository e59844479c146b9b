/* hashes.c: the bucket, of x, that pandas or cuDF gives a value. Both hash a number's bytes, so the
 * step's type counts. */
#include "nvtabular/step.h"

#include <math.h>

static uint64_t bits_of(wk_type type, wk_nvt_number value)
{
    if (type == WK_TYPE_FP32) {
        float single = (float)value.real;
        uint32_t bits;
        memcpy(&bits, &single, sizeof bits);
        return bits;
    }
    unsigned unused = (64 - 8 * wk_type_size(type)) % 64;
    return (uint64_t)value.whole << unused >> unused;
}

static wk_nvt_number number_at(const wk_nvt_column *column, size_t index)
{
    return column->kind == WK_NVT_REAL ? (wk_nvt_number){.real = column->reals[index]}
                                       : (wk_nvt_number){.whole = column->ints[index]};
}

static uint64_t buckets_of(const wk_nvt_step *step)
{
    return (uint64_t)WK_MAX(step->x.whole, 1);
}

/* ---- pandas ---- */

static uint64_t rotate(uint64_t word, unsigned by)
{
    return word << by | word >> (64 - by);
}

static void sip_rounds(uint64_t v[4], int count)
{
    while (count--) {
        v[0] += v[1];
        v[2] += v[3];
        v[1] = rotate(v[1], 13) ^ v[0];
        v[3] = rotate(v[3], 16) ^ v[2];
        v[0] = rotate(v[0], 32) + v[3];
        v[2] += v[1];
        v[1] = rotate(v[1], 17) ^ v[2];
        v[3] = rotate(v[3], 21) ^ v[0];
        v[2] = rotate(v[2], 32);
    }
}

/* SipHash-2-4 with a result of 64 bits, under pandas' key. */
static uint64_t siphash(wk_str text)
{
    uint64_t key[2];
    memcpy(key, "0123456789123456", sizeof key);
    uint64_t v[4] = {key[0] ^ 0x736f6d6570736575U, key[1] ^ 0x646f72616e646f6dU,
                     key[0] ^ 0x6c7967656e657261U, key[1] ^ 0x7465646279746573U};
    for (size_t at = 0; at <= text.len; at += sizeof(uint64_t)) {
        size_t size = WK_MIN(text.len - at, sizeof(uint64_t));
        uint64_t word = 0;
        memcpy(&word, text.ptr + at, size);
        if (size < sizeof word)
            word |= (uint64_t)text.len << 56;
        v[3] ^= word;
        sip_rounds(v, 2);
        v[0] ^= word;
    }
    v[2] ^= 0xff;
    sip_rounds(v, 4);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

/* NVTabular has pandas hash a column with its index, so the row's number counts too. */
static void hash_as_pandas(const wk_nvt_step *step, const wk_nvt_column *in, wk_nvt_number *out)
{
    for (size_t i = 0; i < in->count; i++) {
        uint64_t hash = UINT64_MAX;
        if (in->kind != WK_NVT_TEXT)
            hash = wk_nvt_mix(bits_of(step->type, number_at(in, i)));
        else if (in->texts[i].ptr)
            hash = wk_nvt_mix(siphash(in->texts[i]));
        hash = (((0x345678 ^ hash) * 1000003) ^ wk_nvt_mix(i)) * 1082527 + 97531;
        out[i].whole = (int64_t)(hash % buckets_of(step));
    }
}

/* ---- cuDF ---- */

static uint32_t rotate_32(uint32_t word, unsigned by)
{
    return word << by | word >> (32 - by);
}

/* MurmurHash3_x86_32 with the seed 0. */
static uint32_t murmur(wk_str bytes)
{
    uint32_t hash = 0;
    for (size_t at = 0; at < bytes.len; at += sizeof(uint32_t)) {
        size_t size = WK_MIN(bytes.len - at, sizeof(uint32_t));
        uint32_t word = 0;
        memcpy(&word, bytes.ptr + at, size);
        hash ^= rotate_32(word * 0xcc9e2d51U, 15) * 0x1b873593U;
        if (size == sizeof word)
            hash = rotate_32(hash, 13) * 5 + 0xe6546b64U;
    }
    hash ^= (uint32_t)bytes.len;
    hash = (hash ^ hash >> 16) * 0x85ebca6bU;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35U;
    return hash ^ hash >> 16;
}

/* A NaN is a null, as it is once cuDF has read it. */
static uint32_t murmur_at(wk_type type, const wk_nvt_column *column, size_t index)
{
    if (column->kind == WK_NVT_TEXT)
        return column->texts[index].ptr ? murmur(column->texts[index]) : UINT32_MAX;
    wk_nvt_number value = number_at(column, index);
    if (column->kind == WK_NVT_REAL && isnan(value.real))
        return UINT32_MAX;
    uint64_t bits = column->kind == WK_NVT_REAL && value.real == 0 ? 0 : bits_of(type, value);
    return murmur((wk_str){(const char *)&bits, wk_type_size(type)});
}

/* With y the hash is signed, as in older releases, and the remainder is Python's. */
static void hash_as_cudf(const wk_nvt_step *step, const wk_nvt_column *in, wk_nvt_number *out)
{
    int64_t buckets = (int64_t)buckets_of(step);
    for (size_t i = 0; i < in->count; i++) {
        uint32_t hash = murmur_at(step->type, in, i) + 0x9e3779b9U;
        int64_t rest = (step->y.whole ? (int64_t)(int32_t)hash : (int64_t)hash) % buckets;
        out[i].whole = rest < 0 ? rest + buckets : rest;
    }
}

const wk_nvt_operation wk_nvt_hash_operations[] = {
    {.name = "hash_as_pandas", .takes = ".", .gives = 'i', .mapping = hash_as_pandas},
    {.name = "hash_as_cudf", .takes = ".", .gives = 'i', .mapping = hash_as_cudf},
    {0},
};
