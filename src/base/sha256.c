/* sha256.c: see sha256.h. */
#include "base/sha256.h"

#define BLOCK 64

/* The fractions of the cube roots of the first 64 primes. */
static const uint32_t roots[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

typedef struct {
    uint32_t words[8];
    uint8_t block[BLOCK];
    uint64_t size;
} hasher;

static uint32_t turn(uint32_t word, unsigned bits)
{
    return word >> bits | word << (32 - bits);
}

static void compress(hasher *self)
{
    uint32_t w[64] = {0};
    for (size_t i = 0; i < BLOCK; i++)
        w[i / 4] = w[i / 4] << 8 | self->block[i];
    for (size_t i = 16; i < 64; i++)
        w[i] = w[i - 16] + (turn(w[i - 15], 7) ^ turn(w[i - 15], 18) ^ w[i - 15] >> 3) + w[i - 7] +
               (turn(w[i - 2], 17) ^ turn(w[i - 2], 19) ^ w[i - 2] >> 10);
    uint32_t v[8];
    memcpy(v, self->words, sizeof v);
    for (size_t i = 0; i < 64; i++) {
        uint32_t first = v[7] + (turn(v[4], 6) ^ turn(v[4], 11) ^ turn(v[4], 25)) +
                         ((v[4] & v[5]) ^ (~v[4] & v[6])) + roots[i] + w[i];
        uint32_t second = (turn(v[0], 2) ^ turn(v[0], 13) ^ turn(v[0], 22)) +
                          ((v[0] & v[1]) ^ (v[0] & v[2]) ^ (v[1] & v[2]));
        memmove(v + 1, v, 7 * sizeof *v);
        v[4] += first;
        v[0] = first + second;
    }
    for (size_t i = 0; i < 8; i++)
        self->words[i] += v[i];
}

static void add_byte(hasher *self, uint8_t byte)
{
    self->block[self->size++ % BLOCK] = byte;
    if (self->size % BLOCK == 0)
        compress(self);
}

static wk_digest hash_both(wk_str head, wk_str tail)
{
    hasher self = {.words = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c,
                             0x1f83d9ab, 0x5be0cd19}};
    for (size_t i = 0; i < head.len + tail.len; i++)
        add_byte(&self, (uint8_t)(i < head.len ? head.ptr[i] : tail.ptr[i - head.len]));
    uint64_t bits = self.size * 8;
    add_byte(&self, 0x80);
    while (self.size % BLOCK != BLOCK - sizeof bits)
        add_byte(&self, 0);
    for (int shift = 56; shift >= 0; shift -= 8)
        add_byte(&self, (uint8_t)(bits >> shift));
    wk_digest digest;
    for (size_t i = 0; i < WK_SHA256_BYTES; i++)
        digest.bytes[i] = (char)(self.words[i / 4] >> (24 - i % 4 * 8));
    return digest;
}

wk_digest wk_sha256(wk_str message)
{
    return hash_both(message, WK_STR(""));
}

static wk_digest hash_after_key(wk_str key, char mask, wk_str message)
{
    char padded[BLOCK];
    for (size_t i = 0; i < BLOCK; i++)
        padded[i] = (char)((i < key.len ? key.ptr[i] : 0) ^ mask);
    return hash_both((wk_str){padded, BLOCK}, message);
}

wk_digest wk_hmac_sha256(wk_str key, wk_str message)
{
    wk_digest shortened;
    if (key.len > BLOCK) {
        shortened = wk_sha256(key);
        key = (wk_str){shortened.bytes, WK_SHA256_BYTES};
    }
    wk_digest inner = hash_after_key(key, 0x36, message);
    return hash_after_key(key, 0x5c, (wk_str){inner.bytes, WK_SHA256_BYTES});
}
