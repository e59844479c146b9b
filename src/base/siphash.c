/* siphash.c: see siphash.h. The algorithm is Aumasson and Bernstein's, from 2012. */
#include "base/siphash.h"

#include <string.h>

#define WIDE_RESULT 0xee
#define SECOND_HALF 0xdd

static inline uint64_t rotate(uint64_t word, unsigned bits)
{
    return word << bits | word >> (64 - bits);
}

static inline void mix(uint64_t v[4])
{
    v[0] += v[1], v[2] += v[3];
    v[1] = rotate(v[1], 13) ^ v[0], v[3] = rotate(v[3], 16) ^ v[2];
    v[0] = rotate(v[0], 32);
    v[2] += v[1], v[0] += v[3];
    v[1] = rotate(v[1], 17) ^ v[2], v[3] = rotate(v[3], 21) ^ v[0];
    v[2] = rotate(v[2], 32);
}

static inline void absorb(uint64_t v[4], uint64_t word)
{
    v[3] ^= word;
    mix(v);
    mix(v);
    v[0] ^= word;
}

static uint64_t squeeze(uint64_t v[4])
{
    for (int i = 0; i < 4; i++)
        mix(v);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

void wk_siphash_init(wk_siphash *hash, wk_digest secret)
{
    *hash = (wk_siphash){.state = {secret.words[0] ^ 0x736f6d6570736575,
                                   secret.words[1] ^ 0x646f72616e646f6d ^ WIDE_RESULT,
                                   secret.words[0] ^ 0x6c7967656e657261,
                                   secret.words[1] ^ 0x7465646279746573}};
}

static void add_byte(wk_siphash *hash, uint8_t byte)
{
    hash->tail |= (uint64_t)byte << 8 * (hash->size++ % 8);
    if (hash->size % 8 == 0) {
        absorb(hash->state, hash->tail);
        hash->tail = 0;
    }
}

void wk_siphash_add(wk_siphash *hash, const void *bytes, size_t size)
{
    const uint8_t *at = bytes;
    for (; size && hash->size % 8; size--)
        add_byte(hash, *at++);

    uint64_t v[4]; /* a copy stays in registers, as `bytes` cannot point at it */
    memcpy(v, hash->state, sizeof v);
    hash->size += size - size % 8;
    for (uint64_t word; size >= 8; size -= 8, at += 8) {
        memcpy(&word, at, 8);
        absorb(v, word);
    }
    memcpy(hash->state, v, sizeof v);
    for (; size; size--)
        add_byte(hash, *at++);
}

wk_digest wk_siphash_finish(wk_siphash *hash)
{
    absorb(hash->state, hash->tail | hash->size << 56);
    hash->state[2] ^= WIDE_RESULT;
    uint64_t first = squeeze(hash->state);
    hash->state[1] ^= SECOND_HALF;
    return (wk_digest){{first, squeeze(hash->state)}};
}
