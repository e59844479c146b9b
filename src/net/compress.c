/* compress.c: see compress.h. A step bounds both sides, since either can take long while the other
 * stands still. zlib's own memory is taken at the first step, so a coder that waits has none. */
#include "net/compress.h"

#include "net/body.h"
#include "net/limits.h"

#define ZLIB_CONST
#include <zlib.h>

#define INPUT_STEP ((size_t)32 << 10)
#define OUTPUT_STEP ((size_t)128 << 10)
#define SMALL_INPUT ((size_t)64 << 10)
#define FIRST_CAPACITY ((size_t)2 << 10)
#define MEMORY_LEVEL 8 /* zlib's default */

#define EFFORT_TO_START 8192
#define EFFORT_OF_INPUT_BYTE 4

static const struct {
    const char *name;
    int window_bits;
} codings[] = {
    [WK_CODING_GZIP] = {"gzip", MAX_WBITS + 16},
    [WK_CODING_ZLIB] = {"deflate (zlib)", MAX_WBITS},
};

struct wk_coder {
    wk_coding coding;
    bool compresses;
    bool is_bulky;
    int level;
    size_t max_size;

    wk_str input;
    const wk_str *pieces; /* that follow it */
    size_t piece_count;
    size_t taken;

    char *body;
    size_t start;
    size_t end;

    z_stream stream;
    bool has_stream;
    bool is_done;
    wk_error *error;
    wk_excess excess;
};

static wk_coder *copy_of(const wk_coder *model)
{
    wk_coder *self = malloc(sizeof *self);
    if (self)
        *self = *model;
    return self;
}

wk_coder *wk_compressor_new(wk_coding coding, int level, const wk_str *pieces, size_t count)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += pieces[i].len;
    return copy_of(&(wk_coder){.coding = coding,
                               .compresses = true,
                               .is_bulky = size > SMALL_INPUT,
                               .level = level,
                               .input = WK_STR(""),
                               .pieces = pieces,
                               .piece_count = count});
}

wk_coder *wk_decompressor_new(wk_coding coding, wk_str input, size_t max_size,
                              size_t aligned_offset)
{
    size_t start = -aligned_offset % WK_BODY_ALIGNMENT;
    return copy_of(&(wk_coder){
        .coding = coding, .max_size = max_size, .input = input, .start = start, .end = start});
}

static int open_stream(wk_coder *self)
{
    int bits = codings[self->coding].window_bits;
    int result = self->compresses ? deflateInit2(&self->stream, self->level, Z_DEFLATED, bits,
                                                 MEMORY_LEVEL, Z_DEFAULT_STRATEGY)
                                  : inflateInit2(&self->stream, bits);
    self->has_stream = result == Z_OK;
    return result;
}

/* Calls deflate or inflate once, and takes what it used off the front of the input. */
static int step(wk_coder *self, int (*code)(z_streamp, int), int flush)
{
    int opened = self->has_stream ? Z_OK : open_stream(self);
    if (opened != Z_OK)
        return opened;
    char *body = wk_body_grow(self->body, self->end, WK_MAX(self->end + 1, FIRST_CAPACITY));
    if (!body)
        return Z_MEM_ERROR;
    self->body = body;
    size_t offered = WK_MIN(self->input.len, INPUT_STEP);
    size_t room = WK_MIN(wk_body_capacity(body) - self->end, OUTPUT_STEP);
    self->stream.next_in = (const Bytef *)self->input.ptr;
    self->stream.avail_in = (uInt)offered;
    self->stream.next_out = (Bytef *)body + self->end;
    self->stream.avail_out = (uInt)room;

    int result = code(&self->stream, flush);
    size_t used = offered - self->stream.avail_in;
    self->input = (wk_str){(const char *)self->stream.next_in, self->input.len - used};
    self->taken += used;
    self->end += room - self->stream.avail_out;
    return result;
}

static wk_error *compress_some(wk_coder *self)
{
    for (; !self->input.len && self->piece_count; self->piece_count--)
        self->input = *self->pieces++;
    int result = step(self, deflate, self->input.len ? Z_NO_FLUSH : Z_FINISH);
    if (result == Z_MEM_ERROR)
        return wk_error_no_memory();
    if (result != Z_OK && result != Z_STREAM_END)
        return wk_errorf(WK_INTERNAL, "cannot compress at level %d: %s", self->level,
                         zError(result));
    wk_body_count(self->body, self->end);
    self->is_done = result == Z_STREAM_END;
    return NULL;
}

static wk_error *check_output(wk_coder *self)
{
    const char *name = codings[self->coding].name;
    size_t size = self->end - self->start;
    if (size > self->max_size) {
        self->excess = WK_BEYOND_SIZE;
        return wk_errorf(WK_INVALID_ARG, "the %s data expands beyond the limit of %zu bytes", name,
                         self->max_size);
    }
    if (size > WK_FREE_EXPANSION && wk_limits.expansion &&
        size / wk_limits.expansion > self->taken) {
        self->excess = WK_BEYOND_EXPANSION;
        return wk_errorf(WK_INVALID_ARG,
                         "the %s data expands beyond %zu bytes, and to more than the limit of %zu "
                         "times its size; send it uncompressed, or raise --max-expansion",
                         name, WK_FREE_EXPANSION, wk_limits.expansion);
    }
    return wk_body_charge(self->body, self->end);
}

static wk_error *decompress_some(wk_coder *self)
{
    const char *name = codings[self->coding].name;
    int result = step(self, inflate, Z_NO_FLUSH);
    if (result == Z_MEM_ERROR)
        return wk_error_no_memory();
    if (self->body)
        WK_TRY(check_output(self));
    if (result == Z_BUF_ERROR)
        return wk_errorf(WK_INVALID_ARG, "the %s data is cut short", name);
    if (result != Z_OK && result != Z_STREAM_END)
        return wk_errorf(WK_INVALID_ARG, "the data is not valid %s: %s", name,
                         self->stream.msg ? self->stream.msg : zError(result));
    self->is_done = result == Z_STREAM_END && !self->input.len;
    if (result == Z_OK || self->is_done)
        return NULL;
    /* A gzip file may be several in a row. */
    if (self->coding != WK_CODING_GZIP || !wk_str_starts(self->input, WK_STR("\x1f\x8b")))
        return wk_errorf(WK_INVALID_ARG, "%zu bytes follow the end of the %s data", self->input.len,
                         name);
    inflateReset(&self->stream);
    return NULL;
}

static size_t effort_so_far(const wk_coder *self)
{
    return (self->has_stream ? EFFORT_TO_START : 0) + self->taken * EFFORT_OF_INPUT_BYTE +
           self->end;
}

bool wk_coder_is_bulky(const wk_coder *coder)
{
    return coder->is_bulky;
}

bool wk_coder_run(wk_coder *coder, ptrdiff_t *effort)
{
    bool goes_to_the_end = *effort > 0 && coder->compresses && !coder->is_bulky;
    while (!coder->is_done && (*effort > 0 || goes_to_the_end)) {
        size_t before = effort_so_far(coder);
        coder->error = coder->compresses ? compress_some(coder) : decompress_some(coder);
        coder->is_done |= coder->error != NULL;
        *effort -= (ptrdiff_t)(effort_so_far(coder) - before);
    }
    return coder->is_done;
}

wk_error *wk_coder_finish(wk_coder *coder, wk_coded *out, wk_excess *excess)
{
    wk_coder_run(coder, &(ptrdiff_t){PTRDIFF_MAX});
    wk_error *err = coder->error;
    coder->error = NULL;
    *out = (wk_coded){0};
    if (!err) {
        *out = (wk_coded){coder->body, {coder->body + coder->start, coder->end - coder->start}};
        coder->body = NULL;
    }
    if (excess)
        *excess = coder->excess;
    wk_coder_free(coder);
    return err;
}

void wk_coder_free(wk_coder *coder)
{
    if (!coder)
        return;
    if (coder->has_stream)
        (coder->compresses ? deflateEnd : inflateEnd)(&coder->stream);
    wk_error_free(coder->error);
    wk_body_free(coder->body);
    free(coder);
}
