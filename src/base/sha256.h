/* sha256.h: SHA-256 (FIPS 180-4) and its HMAC (RFC 2104), for short messages and small files in
 * parts that must not load a TLS library of their own. */
#pragma once

#include "base/str.h"

#define WK_SHA256_BYTES 32

typedef struct {
    char bytes[WK_SHA256_BYTES];
} wk_digest;

wk_digest wk_sha256(wk_str message);
wk_digest wk_hmac_sha256(wk_str key, wk_str message);
