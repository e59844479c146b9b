/* sha256.c: see sha256.h. Its constants are the fractions of the roots of the first primes. */
#include "nvtabular/sha256.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#define BLOCK_SIZE 64
#define ROUNDS 64
#define WORDS 8

static uint32_t fraction_of(double root)
{
    return (uint32_t)((root - floor(root)) * 0x1p32);
}

static void make_constants(uint32_t state[WORDS], uint32_t constants[ROUNDS])
{
    for (unsigned number = 2, count = 0; count < ROUNDS; number++) {
        unsigned factor = 2;
        while (number % factor)
            factor++;
        if (factor < number)
            continue;
        if (count < WORDS)
            state[count] = fraction_of(sqrt(number));
        constants[count++] = fraction_of(cbrt(number));
    }
}

static uint32_t turn(uint32_t word, unsigned by)
{
    return word >> by | word << (32 - by);
}

/* w starts with the block's sixteen words. */
static void add_block(uint32_t state[WORDS], const uint32_t constants[ROUNDS], uint32_t w[ROUNDS])
{
    uint32_t v[WORDS];
    memcpy(v, state, sizeof v);
    for (size_t i = 0; i < ROUNDS; i++) {
        if (i >= 16)
            w[i] = w[i - 16] + (turn(w[i - 15], 7) ^ turn(w[i - 15], 18) ^ w[i - 15] >> 3) +
                   w[i - 7] + (turn(w[i - 2], 17) ^ turn(w[i - 2], 19) ^ w[i - 2] >> 10);
        uint32_t first = v[7] + (turn(v[4], 6) ^ turn(v[4], 11) ^ turn(v[4], 25)) +
                         ((v[4] & v[5]) ^ (~v[4] & v[6])) + constants[i] + w[i];
        uint32_t second = (turn(v[0], 2) ^ turn(v[0], 13) ^ turn(v[0], 22)) +
                          ((v[0] & v[1]) ^ (v[0] & v[2]) ^ (v[1] & v[2]));
        memmove(v + 1, v, sizeof v - sizeof *v);
        v[4] += first;
        v[0] = first + second;
    }
    for (size_t i = 0; i < WORDS; i++)
        state[i] += v[i];
}

/* After the bytes come one set bit, zeros, and the number of bits. */
static uint8_t padded_byte(wk_str bytes, size_t padded_size, size_t at)
{
    if (at <= bytes.len)
        return at < bytes.len ? (uint8_t)bytes.ptr[at] : 0x80;
    size_t following = padded_size - 1 - at;
    return following < sizeof(uint64_t) ? (uint8_t)((uint64_t)bytes.len * 8 >> 8 * following) : 0;
}

wk_sha256_text wk_sha256(wk_str bytes)
{
    uint32_t state[WORDS];
    uint32_t constants[ROUNDS];
    make_constants(state, constants);
    size_t size = wk_align_up(bytes.len + 1 + sizeof(uint64_t), BLOCK_SIZE);
    for (size_t at = 0; at < size; at += BLOCK_SIZE) {
        uint32_t words[ROUNDS] = {0};
        for (size_t i = 0; i < BLOCK_SIZE; i++)
            words[i / 4] = words[i / 4] << 8 | padded_byte(bytes, size, at + i);
        add_block(state, constants, words);
    }
    wk_sha256_text text;
    for (size_t i = 0; i < WORDS; i++)
        (void)snprintf(text.digits + 8 * i, 9, "%08" PRIx32, state[i]);
    return text;
}
