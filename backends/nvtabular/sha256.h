/* sha256.h: the SHA-256 digest of FIPS 180-4, for small files. */
#pragma once

#include "base/str.h"

typedef struct {
    char digits[65]; /* as sha256sum prints them, and a NUL */
} wk_sha256_text;

wk_sha256_text wk_sha256(wk_str bytes);
