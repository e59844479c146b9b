/* fuzz.c: see fuzz.h. */
#include "fuzz.h"

#include <stdio.h>

#define MOST_PIECES 6
#define SHOWN_BEFORE ((size_t)60)
#define SHOWN_BYTES ((size_t)240)

bool fuzz_every_split;
bool fuzz_shows;

void fuzz_fail_at(const char *file, int line, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fprintf(stderr, "%s:%d: property does not hold: ", file, line);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
    abort();
}

static const char *excerpt(wk_str text, size_t from, wk_buf *out)
{
    wk_buf_add_json_string(out, (wk_str){text.ptr + from, WK_MIN(text.len - from, SHOWN_BYTES)});
    return wk_buf_text(out);
}

void fuzz_same_at(const char *file, int line, wk_str a, wk_str b)
{
    if (wk_str_eq(a, b))
        return;
    size_t at = 0;
    while (at < a.len && at < b.len && a.ptr[at] == b.ptr[at])
        at++;
    size_t from = at - WK_MIN(at, SHOWN_BEFORE);
    fuzz_fail_at(file, line, "these differ at byte %zu:\n  %s\n  %s", at,
                 excerpt(a, from, &(wk_buf){0}), excerpt(b, from, &(wk_buf){0}));
}

void fuzz_must_at(const char *file, int line, wk_error *err)
{
    if (err)
        fuzz_fail_at(file, line, "expected no error, got: %s", err->message);
}

bool fuzz_accepts(wk_error *err)
{
    if (!err)
        return true;
    FUZZ_CHECK(err != wk_error_no_memory());
    FUZZ_CHECK(strlen(err->message) > 0);
    wk_error_free(err);
    return false;
}

static wk_str take(wk_str *input, size_t size)
{
    wk_str taken = {input->ptr, WK_MIN(size, input->len)};
    *input = (wk_str){input->ptr + taken.len, input->len - taken.len};
    return taken;
}

unsigned fuzz_take_byte(wk_str *input)
{
    return input->len ? (unsigned char)*take(input, 1).ptr : 0;
}

wk_str fuzz_take_part(wk_str *input)
{
    wk_str mark = WK_STR("@@@@");
    const char *end = memmem(input->ptr, input->len, mark.ptr, mark.len);
    wk_str part = take(input, end ? (size_t)(end - input->ptr) : input->len);
    take(input, mark.len);
    return part;
}

char *fuzz_copy(wk_str bytes)
{
    char *copy = malloc(WK_MAX(bytes.len, 1));
    FUZZ_CHECK(copy);
    return bytes.len ? memcpy(copy, bytes.ptr, bytes.len) : copy;
}

bool fuzz_split_at(wk_str input, size_t index, fuzz_split *out)
{
    if (fuzz_every_split) {
        *out = index ? (fuzz_split){index, SIZE_MAX} : (fuzz_split){1, 1};
        return index < input.len;
    }
    if (index || input.len < 2)
        return false;
    uint64_t hash = wk_str_hash(input);
    out->first = 1 + (hash >> 8) % (input.len - 1);
    out->later = 1 + (input.len - out->first) / (1 + hash % (MOST_PIECES - 1));
    return true;
}

wk_str fuzz_take_piece(wk_str *input, fuzz_split *split)
{
    wk_str piece = take(input, split->first);
    split->first = split->later;
    return piece;
}

void fuzz_show(wk_str result)
{
    if (!fuzz_shows)
        return;
    for (size_t i = 0; i < result.len; i++)
        printf("%02x", (unsigned char)result.ptr[i]);
    putchar('\n');
}
