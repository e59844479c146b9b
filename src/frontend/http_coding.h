/* http_coding.h: reads the two headers that choose compression. */
#pragma once

#include "net/compress.h"

typedef struct {
    const char *name; /* in a header; NULL for no compression */
    wk_coding coding;
} wk_http_coding;

/* The value of Content-Encoding, which may be empty. False for a coding that whelk lacks. */
bool wk_http_coding_sent(wk_str header, wk_http_coding *out);

/* The heaviest known choice in Accept-Encoding; the first of equals wins. */
wk_http_coding wk_http_coding_accepted(wk_str header);
