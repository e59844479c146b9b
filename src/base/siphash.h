/* siphash.h: SipHash-2-4 with a result of 128 bits. Whoever lacks the secret cannot find two texts
 * with the same digest, so a digest can stand for a text that a stranger chose. */
#pragma once

#include "base/defs.h"

typedef struct {
    uint64_t words[2];
} wk_digest;

typedef struct {
    uint64_t state[4];
    uint64_t tail; /* the bytes of an unfinished word */
    uint64_t size;
} wk_siphash;

void wk_siphash_init(wk_siphash *hash, wk_digest secret);
void wk_siphash_add(wk_siphash *hash, const void *bytes, size_t size);
wk_digest wk_siphash_finish(wk_siphash *hash);
