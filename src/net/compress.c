/* compress.c: see compress.h. zlib counts in 32 bits, so both sides are fed to it in steps. */
#include "net/compress.h"

#include "net/body.h"

#define ZLIB_CONST
#include <zlib.h>

#define STEP ((size_t)1 << 20)
#define FIRST_CAPACITY ((size_t)2 << 10)
#define MEMORY_LEVEL 8 /* zlib's default */

static const struct {
    const char *name;
    int window_bits;
} codings[] = {
    [WK_CODING_GZIP] = {"gzip", MAX_WBITS + 16},
    [WK_CODING_ZLIB] = {"deflate (zlib)", MAX_WBITS},
};

typedef struct {
    z_stream stream;
    char *body;
    size_t start;
    size_t end;
} coder;

/* Calls deflate or inflate once, with some of *input, and takes what it used off the front. */
static int step(coder *self, int (*code)(z_streamp, int), wk_str *input, int flush)
{
    char *body = wk_body_grow(self->body, self->end, WK_MAX(self->end + 1, FIRST_CAPACITY));
    if (!body)
        return Z_MEM_ERROR;
    self->body = body;
    size_t offered = WK_MIN(input->len, STEP);
    size_t room = WK_MIN(wk_body_capacity(body) - self->end, STEP);
    self->stream.next_in = (const Bytef *)input->ptr;
    self->stream.avail_in = (uInt)offered;
    self->stream.next_out = (Bytef *)body + self->end;
    self->stream.avail_out = (uInt)room;

    int result = code(&self->stream, flush);
    *input = (wk_str){(const char *)self->stream.next_in,
                      input->len - (offered - self->stream.avail_in)};
    self->end += room - self->stream.avail_out;
    return result;
}

static wk_error *hand_over(coder *self, wk_error *err, wk_coded *out)
{
    if (err)
        wk_body_free(self->body);
    else
        *out = (wk_coded){self->body, {self->body + self->start, self->end - self->start}};
    return err;
}

wk_error *wk_compress(wk_coding coding, int level, const wk_str *pieces, size_t count,
                      wk_coded *out)
{
    *out = (wk_coded){0};
    coder self = {0};
    int result = deflateInit2(&self.stream, level, Z_DEFLATED, codings[coding].window_bits,
                              MEMORY_LEVEL, Z_DEFAULT_STRATEGY);
    for (size_t i = 0; i < count; i++)
        for (wk_str rest = pieces[i]; rest.len && result == Z_OK;)
            result = step(&self, deflate, &rest, Z_NO_FLUSH);
    for (wk_str nothing = WK_STR(""); result == Z_OK;)
        result = step(&self, deflate, &nothing, Z_FINISH);
    deflateEnd(&self.stream);

    wk_error *err = NULL;
    if (result == Z_MEM_ERROR)
        err = wk_error_no_memory();
    else if (result != Z_STREAM_END)
        err = wk_errorf(WK_INTERNAL, "cannot compress at level %d: %s", level, zError(result));
    else
        wk_body_count(self.body, self.end);
    return hand_over(&self, err, out);
}

static wk_error *inflate_all(coder *self, wk_coding coding, wk_str input, size_t max_size)
{
    const char *name = codings[coding].name;
    for (;;) {
        int result = step(self, inflate, &input, Z_NO_FLUSH);
        if (result == Z_MEM_ERROR)
            return wk_error_no_memory();
        if (self->end - self->start > max_size)
            return wk_errorf(WK_INVALID_ARG, "the %s data expands beyond the limit of %zu bytes",
                             name, max_size);
        WK_TRY(wk_body_charge(self->body, self->end));
        if (result == Z_BUF_ERROR)
            return wk_errorf(WK_INVALID_ARG, "the %s data is cut short", name);
        if (result != Z_OK && result != Z_STREAM_END)
            return wk_errorf(WK_INVALID_ARG, "the data is not valid %s: %s", name,
                             self->stream.msg ? self->stream.msg : zError(result));
        if (result == Z_OK)
            continue;
        if (!input.len)
            return NULL;
        /* A gzip file may be several in a row. */
        if (coding != WK_CODING_GZIP || !wk_str_starts(input, WK_STR("\x1f\x8b")))
            return wk_errorf(WK_INVALID_ARG, "%zu bytes follow the end of the %s data", input.len,
                             name);
        inflateReset(&self->stream);
    }
}

wk_error *wk_decompress(wk_coding coding, wk_str input, size_t max_size, size_t aligned_offset,
                        wk_coded *out, bool *too_large)
{
    *out = (wk_coded){0};
    size_t start = -aligned_offset % WK_BODY_ALIGNMENT;
    coder self = {.start = start, .end = start};
    wk_error *err = inflateInit2(&self.stream, codings[coding].window_bits) == Z_OK
                        ? inflate_all(&self, coding, input, max_size)
                        : wk_error_no_memory();
    inflateEnd(&self.stream);
    if (too_large)
        *too_large = self.end - self.start > max_size;
    return hand_over(&self, err, out);
}
