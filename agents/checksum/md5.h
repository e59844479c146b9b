/* md5.h: the MD5 digest of RFC 1321. It finds damage, but not a forger. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define MD5_BLOCK_BYTES 64
#define MD5_DIGITS 32

typedef struct {
    uint32_t sines[64];
    uint32_t words[4];
    uint64_t size;
    uint8_t block[MD5_BLOCK_BYTES];
} md5;

void md5_init(md5 *self);
void md5_add(md5 *self, const uint8_t *bytes, size_t size);

/* Writes the digest in lower-case hexadecimal, and a NUL. */
void md5_finish(md5 *self, char out[MD5_DIGITS + 1]);
