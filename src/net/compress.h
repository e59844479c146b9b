/* compress.h: gzip and zlib, both ways, between whole buffers, in as many steps as the caller
 * likes. Thread: any; a coder has one user at a time. A loop runs its coders by coding_job.h. */
#pragma once

#include "base/error.h"
#include "base/str.h"

/* wk_limits.expansion holds only for output beyond this, so a tensor of zeros gets through. */
#define WK_FREE_EXPANSION ((size_t)128 << 20)

typedef enum {
    WK_CODING_GZIP,
    WK_CODING_ZLIB, /* what HTTP and gRPC call "deflate" */
} wk_coding;

typedef struct {
    void *body;  /* the caller frees it with wk_body_free */
    wk_str data; /* inside body, and followed by WK_BODY_PADDING readable bytes */
} wk_coded;

typedef enum {
    WK_WITHIN_LIMITS,
    WK_BEYOND_SIZE,
    WK_BEYOND_EXPANSION,
} wk_excess;

typedef struct wk_coder wk_coder;

/* Compresses the pieces as one stream, and borrows them and their array. level runs from 1, the
 * fastest, to 9. NULL without memory. */
wk_coder *wk_compressor_new(wk_coding coding, int level, const wk_str *pieces, size_t count);

/* Borrows input. Places the output so that its byte at aligned_offset is aligned to
 * WK_BODY_ALIGNMENT, and charges it to the bodies' budget. NULL without memory. */
wk_coder *wk_decompressor_new(wk_coding coding, wk_str input, size_t max_size,
                              size_t aligned_offset);

/* Whether it keeps a compressor's working memory, about 256 KiB, between two runs. A small
 * compressor finishes in the run that begins it, and a decompressor keeps a sixth of that. */
bool wk_coder_is_bulky(const wk_coder *coder);

/* Works until it has an outcome, and then returns true, or until *effort is used up. The unit of
 * effort is the time that a byte of decompressed output takes. */
bool wk_coder_run(wk_coder *coder, ptrdiff_t *effort);

/* Runs what is left, and frees the coder. Damaged, cut or trailing input is WK_INVALID_ARG. So is
 * output beyond a limit, which *excess names unless it is NULL. */
WK_NODISCARD wk_error *wk_coder_finish(wk_coder *coder, wk_coded *out, wk_excess *excess);

/* Accepts NULL. */
void wk_coder_free(wk_coder *coder);
