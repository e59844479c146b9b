/* md5.c: see md5.h. */
#include "md5.h"

#include <math.h>
#include <string.h>

void md5_init(md5 *self)
{
    *self = (md5){.words = {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476}};
    for (int i = 0; i < 64; i++)
        self->sines[i] = (uint32_t)(fabs(sin(i + 1)) * 0x1p32);
}

static uint32_t word_at(const uint8_t *block, size_t index)
{
    const uint8_t *at = block + 4 * (index % 16);
    return at[0] | (uint32_t)at[1] << 8 | (uint32_t)at[2] << 16 | (uint32_t)at[3] << 24;
}

static void digest_block(md5 *self)
{
    static const int shifts[4][4] = {
        {7, 12, 17, 22}, {5, 9, 14, 20}, {4, 11, 16, 23}, {6, 10, 15, 21}};
    uint32_t a = self->words[0];
    uint32_t b = self->words[1];
    uint32_t c = self->words[2];
    uint32_t d = self->words[3];
#pragma GCC unroll 64
    for (size_t step = 0; step < 64; step++) {
        uint32_t sum = a + self->sines[step];
        if (step < 16)
            sum += ((b & c) | (~b & d)) + word_at(self->block, step);
        else if (step < 32)
            sum += ((b & d) | (c & ~d)) + word_at(self->block, 5 * step + 1);
        else if (step < 48)
            sum += (b ^ c ^ d) + word_at(self->block, 3 * step + 5);
        else
            sum += (c ^ (b | ~d)) + word_at(self->block, 7 * step);
        int shift = shifts[step / 16][step % 4];
        a = d;
        d = c;
        c = b;
        b += sum << shift | sum >> (32 - shift);
    }
    self->words[0] += a;
    self->words[1] += b;
    self->words[2] += c;
    self->words[3] += d;
}

void md5_add(md5 *self, const uint8_t *bytes, size_t size)
{
    while (size) {
        size_t filled = self->size % MD5_BLOCK_BYTES;
        size_t taken = size < MD5_BLOCK_BYTES - filled ? size : MD5_BLOCK_BYTES - filled;
        memcpy(self->block + filled, bytes, taken);
        self->size += taken;
        bytes += taken;
        size -= taken;
        if (filled + taken == MD5_BLOCK_BYTES)
            digest_block(self);
    }
}

void md5_finish(md5 *self, char out[MD5_DIGITS + 1])
{
    uint64_t bits = self->size * 8;
    md5_add(self, &(uint8_t){0x80}, 1);
    while (self->size % MD5_BLOCK_BYTES != MD5_BLOCK_BYTES - sizeof bits)
        md5_add(self, &(uint8_t){0}, 1);
    for (size_t i = 0; i < sizeof bits; i++)
        md5_add(self, &(uint8_t){(uint8_t)(bits >> 8 * i)}, 1);

    for (size_t i = 0; i < MD5_DIGITS / 2; i++) {
        uint32_t byte = self->words[i / 4] >> 8 * (i % 4);
        *out++ = "0123456789abcdef"[byte >> 4 & 15];
        *out++ = "0123456789abcdef"[byte & 15];
    }
    *out = '\0';
}
