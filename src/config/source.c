/* source.c: see source.h. */
#include "config/source.h"

/* How many characters of a long line are shown on each side of the caret. */
#define EXCERPT_REACH 60

#define END_OF_FILE_MARK '\x1a' /* Ctrl-Z, which `copy` appends on Windows */

void wk_add_utf8(uint32_t code_point, wk_buf *out)
{
    static const uint8_t leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    int more = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
    wk_buf_add_char(out, (char)(leads[more] | code_point >> 6 * more));
    while (more--)
        wk_buf_add_char(out, (char)(0x80 | (code_point >> 6 * more & 0x3f)));
}

uint32_t wk_first_code_point(wk_str text, size_t *length)
{
    size_t size = wk_utf8_length(text);
    *length = size ? size : 1;
    if (!size)
        return WK_NOT_UTF8;
    uint32_t code_point = (uint8_t)text.ptr[0] & (size == 1 ? 0x7fU : 0x7fU >> size);
    for (size_t i = 1; i < size; i++)
        code_point = code_point << 6 | ((uint8_t)text.ptr[i] & 0x3fU);
    return code_point;
}

uint32_t wk_join_surrogates(uint32_t high, uint32_t low)
{
    if (high >> 10 != 0xd800 >> 10 || low >> 10 != 0xdc00 >> 10)
        return 0;
    return 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff));
}

wk_error *wk_error_from_buf(wk_code code, wk_buf *message)
{
    const char *text = wk_buf_text(message);
    wk_error *err = message->failed ? wk_error_no_memory() : wk_errorf(code, "%s", text);
    wk_buf_fini(message);
    return err;
}

typedef enum {
    UTF_8,
    UTF_16_LE,
    UTF_16_BE,
} encoding;

/* Without a mark, UTF-16 shows by the zero byte in its first character, which is ASCII. */
static encoding encoding_of(wk_str bytes)
{
    if (bytes.len < 2)
        return UTF_8;
    if (wk_str_starts(bytes, WK_STR("\xff\xfe")) || (bytes.ptr[0] && !bytes.ptr[1]))
        return UTF_16_LE;
    if (wk_str_starts(bytes, WK_STR("\xfe\xff")) || (!bytes.ptr[0] && bytes.ptr[1]))
        return UTF_16_BE;
    return UTF_8;
}

static uint32_t unit_at(wk_str bytes, size_t at, encoding from)
{
    if (at + 2 > bytes.len)
        return 0;
    uint32_t first = (uint8_t)bytes.ptr[at];
    uint32_t second = (uint8_t)bytes.ptr[at + 1];
    return from == UTF_16_LE ? second << 8 | first : first << 8 | second;
}

/* A lone surrogate comes out as bytes that are not UTF-8, and half a unit as a NUL: the reader of
 * the text reports either with its position. */
static void add_from_utf16(wk_str bytes, encoding from, wk_buf *out)
{
    for (size_t at = 0; at < bytes.len; at += 2) {
        uint32_t unit = unit_at(bytes, at, from);
        uint32_t pair = wk_join_surrogates(unit, unit_at(bytes, at + 2, from));
        wk_add_utf8(pair ? pair : unit, out);
        if (pair)
            at += 2;
    }
}

static bool copy_normalized(wk_str text, wk_arena *arena, wk_str *out)
{
    char *copy = wk_arena_alloc(arena, text.len + 1);
    if (!copy)
        return false;
    size_t length = 0;
    for (size_t i = wk_str_starts(text, WK_STR("\xef\xbb\xbf")) ? 3 : 0; i < text.len; i++) {
        if (text.ptr[i] != '\r')
            copy[length++] = text.ptr[i];
        else if (i + 1 == text.len || text.ptr[i + 1] != '\n')
            copy[length++] = '\n';
    }
    if (length && copy[length - 1] == END_OF_FILE_MARK)
        length--;
    copy[length] = '\0';
    *out = (wk_str){copy, length};
    return true;
}

wk_error *wk_source_decode(const char *path, wk_str bytes, wk_arena *arena, wk_source *out)
{
    if (bytes.len > WK_SOURCE_MAX_SIZE)
        return wk_errorf(WK_INVALID_ARG, "%s has %zu bytes, and the limit is %zu", path, bytes.len,
                         WK_SOURCE_MAX_SIZE);
    wk_buf converted = {0};
    encoding from = encoding_of(bytes);
    out->oddity = from != UTF_8                                  ? "in UTF-16"
                  : wk_str_starts(bytes, WK_STR("\xef\xbb\xbf")) ? "with a byte-order mark"
                  : bytes.len && bytes.ptr[bytes.len - 1] == END_OF_FILE_MARK
                      ? "with a Ctrl-Z at its end"
                      : NULL;
    if (from != UTF_8) {
        add_from_utf16(bytes, from, &converted);
        bytes = wk_buf_str(&converted);
    }
    out->path = wk_arena_text(arena, wk_str_of(path));
    bool done = out->path && !converted.failed && copy_normalized(bytes, arena, &out->text);
    wk_buf_fini(&converted);
    return done ? NULL : wk_error_no_memory();
}

bool wk_is_harmless(uint32_t c)
{
    bool control = c < 0x20 || (c >= 0x7f && c < 0xa0);
    bool reorders_or_breaks = (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
    return !control && !reorders_or_breaks && c != WK_NOT_UTF8;
}

void wk_add_harmless(wk_str text, wk_buf *out)
{
    size_t length;
    for (size_t at = 0; at < text.len; at += length) {
        uint32_t c = wk_first_code_point((wk_str){text.ptr + at, text.len - at}, &length);
        if (wk_is_harmless(c))
            wk_buf_add(out, text.ptr + at, length);
        else
            wk_buf_add_char(out, c == '\t' ? ' ' : '?');
    }
}

/* Takes up to count characters off the front of text, and returns how many there were. */
static size_t skip_characters(wk_str *text, size_t count)
{
    size_t skipped = 0;
    for (size_t length; skipped < count && text->len; skipped++) {
        wk_first_code_point(*text, &length);
        *text = (wk_str){text->ptr + length, text->len - length};
    }
    return skipped;
}

typedef struct {
    wk_str text;
    size_t number;
    size_t column; /* from 0 */
} line;

static line line_at(const wk_source *source, size_t offset)
{
    line found = {.number = 1};
    size_t start = 0;
    for (size_t i = 0; i < offset; i++) {
        if (source->text.ptr[i] == '\n') {
            found.number++;
            start = i + 1;
        }
    }
    wk_str before = {source->text.ptr + start, offset - start};
    wk_str rest = {source->text.ptr + start, source->text.len - start};
    found.column = skip_characters(&before, SIZE_MAX);
    found.text = wk_str_cut(&rest, '\n');
    return found;
}

size_t wk_source_line_number(const wk_source *source, size_t offset)
{
    return line_at(source, offset).number;
}

void wk_source_add_position(const wk_source *source, size_t offset, wk_buf *out)
{
    line found = line_at(source, offset);
    wk_add_harmless(wk_str_of(source->path), out);
    wk_buf_addf(out, ":%zu:%zu", found.number, found.column + 1);
}

void wk_source_add_excerpt(const wk_source *source, size_t offset, wk_buf *out)
{
    line found = line_at(source, offset);
    size_t hidden = found.column > 2 * EXCERPT_REACH ? found.column - EXCERPT_REACH : 0;
    size_t caret = found.column - hidden;
    wk_str shown = found.text;
    skip_characters(&shown, hidden);
    wk_str after = shown;
    skip_characters(&after, WK_MAX(caret + EXCERPT_REACH, (size_t)2 * EXCERPT_REACH));
    shown.len -= after.len;

    const char *lead = hidden ? "..." : "";
    wk_buf_addf(out, "\n    %s", lead);
    wk_add_harmless(shown, out);
    wk_buf_addf(out, "%s\n    %*s^", after.len ? "..." : "", (int)(strlen(lead) + caret), "");
}
