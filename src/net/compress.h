/* compress.h: gzip and zlib, both ways, between whole buffers. Thread: any. */
#pragma once

#include "base/error.h"
#include "base/str.h"

typedef enum {
    WK_CODING_GZIP,
    WK_CODING_ZLIB, /* what HTTP and gRPC call "deflate" */
} wk_coding;

typedef struct {
    void *body;  /* the caller frees it with wk_body_free */
    wk_str data; /* inside body, and followed by WK_BODY_PADDING readable bytes */
} wk_coded;

/* Compresses the pieces as one stream. level runs from 1, the fastest, to 9. */
WK_NODISCARD wk_error *wk_compress(wk_coding coding, int level, const wk_str *pieces, size_t count,
                                   wk_coded *out);

/* Places the output so that its byte at aligned_offset is aligned to WK_BODY_ALIGNMENT, and charges
 * it to the bodies' budget. Damaged, cut or trailing input is WK_INVALID_ARG. So is output beyond
 * max_size, which also sets *too_large unless that is NULL. */
WK_NODISCARD wk_error *wk_decompress(wk_coding coding, wk_str input, size_t max_size,
                                     size_t aligned_offset, wk_coded *out, bool *too_large);
