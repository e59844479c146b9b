/* read.c: see json.h. Each reader returns NULL or false once it has filled in the error. */
#include "json/json.h"

#include "base/buf.h"
#include "base/real.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#define MAX_DEPTH 2048
#define QUOTED_BYTES 20
#define READ_BYTES ((size_t)4096)

typedef struct {
    const char *start;
    const char *at;
    const char *end;
    size_t flags;
    unsigned depth;
    json_error_t *error; /* may be NULL */
} reader;

/* ---- Errors ---- */

static bool is_among(char c, const char *set)
{
    return c && strchr(set, c);
}

/* The word or the one character at the reader's place, if it can be shown. */
static wk_str culprit(const reader *self)
{
    wk_str rest = {self->at, WK_MIN((size_t)(self->end - self->at), (size_t)QUOTED_BYTES)};
    if (rest.len && is_among(*rest.ptr, "{}[],:"))
        return (wk_str){rest.ptr, 1};
    size_t length = 0;
    for (size_t step = 1; step && length < rest.len; length += step) {
        wk_str next = {rest.ptr + length, rest.len - length};
        bool ends = (unsigned char)*next.ptr <= ' ' || is_among(*next.ptr, "{}[],:\x7f");
        step = ends ? 0 : wk_utf8_length(next);
    }
    return (wk_str){rest.ptr, length};
}

/* The place is that of the first character that is wrong, counted from 1. */
static void *fail(const reader *self, enum json_error_code code, const char *message)
{
    json_error_t *error = self->error;
    if (!error)
        return NULL;
    bool has_ended = self->at == self->end;
    *error = (json_error_t){.line = 1, .position = (int)(self->at - self->start + !has_ended)};
    for (const char *at = self->start; at < self->at; at++) {
        error->line += *at == '\n';
        error->column = *at == '\n' ? 0 : error->column + ((*at & 0xc0) != 0x80);
    }
    error->column += !has_ended;
    wk_str near = code == json_error_out_of_memory ? WK_STR("") : culprit(self);
    bool is_cut_short = has_ended && code == json_error_invalid_syntax;
    if (near.len)
        snprintf(error->text, sizeof error->text - 1, "%s near '%.*s'", message, WK_STR_ARG(near));
    else
        snprintf(error->text, sizeof error->text - 1, "%s%s", message,
                 is_cut_short ? ", but the text ends" : "");
    /* That is where json_error_code looks. */
    error->text[sizeof error->text - 1] =
        (char)(is_cut_short ? json_error_premature_end_of_input : code);
    return NULL;
}

static void *expected(const reader *self, const char *message)
{
    return fail(self, json_error_invalid_syntax, message);
}

/* Passes on what has just been allocated. */
static void *made(const reader *self, void *object)
{
    return object ? object : fail(self, json_error_out_of_memory, "out of memory");
}

/* ---- Tokens ---- */

static bool take(reader *self, wk_str token)
{
    bool is_there = wk_str_starts((wk_str){self->at, (size_t)(self->end - self->at)}, token);
    self->at += is_there ? token.len : 0;
    return is_there;
}

static bool take_one_of(reader *self, const char *set)
{
    bool is_there = self->at < self->end && is_among(*self->at, set);
    self->at += is_there;
    return is_there;
}

static bool take_all_of(reader *self, const char *set)
{
    const char *before = self->at;
    while (take_one_of(self, set)) {
    }
    return self->at > before;
}

static bool take_mark(reader *self, const char *mark)
{
    take_all_of(self, " \t\r\n");
    return take_one_of(self, mark);
}

/* ---- Strings ---- */

/* \uXXXX, or -1. */
static int32_t read_unit(reader *self)
{
    if (!take(self, WK_STR("\\u")) || self->end - self->at < 4)
        return -1;
    int32_t unit = 0;
    for (int i = 0; i < 4 && unit >= 0; i++) {
        int digit = wk_hex_value(*self->at++);
        unit = digit < 0 ? -1 : unit * 16 + digit;
    }
    return unit;
}

/* The character that an escape stands for, or -1. */
static int32_t read_escape(reader *self)
{
    static const char letters[] = "\"\\/bfnrt";
    if (self->end - self->at > 1 && is_among(self->at[1], letters)) {
        self->at += 2;
        return "\"\\/\b\f\n\r\t"[strchr(letters, self->at[-1]) - letters];
    }
    int32_t high = read_unit(self);
    if (high < 0xd800 || high > 0xdfff)
        return high;
    int32_t low = high < 0xdc00 ? read_unit(self) : -1;
    return low < 0xdc00 || low > 0xdfff ? -1 : 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff));
}

static void add_utf8(wk_buf *out, uint32_t character)
{
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    wk_buf_add_char(out, (char)(leads[more] | character >> 6 * more));
    while (more--)
        wk_buf_add_char(out, (char)(0x80 | (character >> 6 * more & 0x3f)));
}

/* From just after the opening quote. */
static bool read_text(reader *self, bool allows_nul, wk_buf *out)
{
    while (!take(self, WK_STR("\""))) {
        const char *at = self->at;
        if (at == self->end || (unsigned char)*at < ' ')
            return expected(self, "expected the string's closing quote");
        if (*at == '\\') {
            reader ahead = *self;
            int32_t character = read_escape(&ahead);
            if (character < 0)
                return expected(self, "expected a valid escape");
            if (!character && !allows_nul)
                return fail(self, json_error_null_character, "a NUL is not allowed");
            add_utf8(out, (uint32_t)character);
            self->at = ahead.at;
            continue;
        }
        size_t length = wk_utf8_length((wk_str){at, (size_t)(self->end - at)});
        if (!length)
            return fail(self, json_error_invalid_utf8, "a string is not UTF-8");
        wk_buf_add(out, at, length);
        self->at += length;
    }
    wk_buf_text(out);
    return made(self, out->failed ? NULL : out);
}

static json_t *read_string(reader *self)
{
    wk_buf text = {0};
    json_t *string = read_text(self, self->flags & JSON_ALLOW_NUL, &text)
                         ? made(self, json_stringn_nocheck(wk_buf_text(&text), text.len))
                         : NULL;
    wk_buf_fini(&text);
    return string;
}

/* ---- Numbers ---- */

static json_t *real_of(const reader *self, wk_str digits)
{
    char *text = made(self, strndup(digits.ptr, digits.len));
    if (!text)
        return NULL;
    double value = wk_strtod(text, NULL);
    free(text);
    return isinf(value) ? fail(self, json_error_numeric_overflow, "a number is too large")
                        : made(self, json_real(value));
}

static json_t *read_number(reader *self)
{
    static const char digits[] = "0123456789";
    reader ahead = *self;
    take_one_of(&ahead, "-");
    bool is_valid = take_one_of(&ahead, "0") || take_all_of(&ahead, digits);
    const char *whole_end = ahead.at;
    is_valid = is_valid && !take_all_of(&ahead, digits);
    if (is_valid && take_one_of(&ahead, "."))
        is_valid = take_all_of(&ahead, digits);
    if (is_valid && take_one_of(&ahead, "eE")) {
        take_one_of(&ahead, "+-");
        is_valid = take_all_of(&ahead, digits);
    }
    if (!is_valid)
        return expected(self, "expected a value");

    wk_str text = {self->at, (size_t)(ahead.at - self->at)};
    int64_t integer;
    json_t *number;
    if (ahead.at > whole_end || (self->flags & JSON_DECODE_INT_AS_REAL))
        number = real_of(self, text);
    else if (wk_str_to_i64(text, &integer))
        number = made(self, json_integer(integer));
    else
        number = fail(self, json_error_numeric_overflow, "an integer needs more than 64 bits");
    self->at = ahead.at;
    return number;
}

/* ---- Values ---- */

static json_t *read_value(reader *self);

static bool read_element(reader *self, json_t *array)
{
    json_t *value = read_value(self);
    return value && made(self, json_array_append_new(array, value) ? NULL : array);
}

static bool read_key(reader *self, const json_t *object, wk_buf *key)
{
    if (!take_mark(self, "\""))
        return expected(self, "expected a key in quotes");
    if (!read_text(self, false, key))
        return false;
    if ((self->flags & JSON_REJECT_DUPLICATES) && json_object_get(object, wk_buf_text(key)))
        return fail(self, json_error_duplicate_key, "a key is given twice");
    return take_mark(self, ":") || expected(self, "expected ':'");
}

static bool read_member(reader *self, json_t *object)
{
    wk_buf key = {0};
    json_t *value = read_key(self, object, &key) ? read_value(self) : NULL;
    bool is_set = value && json_object_set_new_nocheck(object, wk_buf_text(&key), value) == 0;
    wk_buf_fini(&key);
    return value && made(self, is_set ? object : NULL);
}

/* From just after the opening bracket. Takes `parent`, which is NULL if memory ran out. */
static json_t *read_children(reader *self, json_t *parent)
{
    bool is_array = json_is_array(parent);
    const char *closing = is_array ? "]" : "}";
    if (!made(self, parent) || take_mark(self, closing))
        return parent;
    self->depth++;
    bool is_whole;
    do
        is_whole = is_array ? read_element(self, parent) : read_member(self, parent);
    while (is_whole && take_mark(self, ","));
    self->depth--;
    if (is_whole && take_mark(self, closing))
        return parent;
    json_decref(parent);
    return is_whole ? expected(self, is_array ? "expected ',' or ']'" : "expected ',' or '}'")
                    : NULL;
}

static json_t *read_value(reader *self)
{
    if (self->depth == MAX_DEPTH)
        return fail(self, json_error_stack_overflow, "values are nested too deeply");
    if (take_mark(self, "{"))
        return read_children(self, json_object());
    if (take_mark(self, "["))
        return read_children(self, json_array());
    if (!self->depth && !(self->flags & JSON_DECODE_ANY))
        return expected(self, "expected '{' or '['");
    if (take_mark(self, "\""))
        return read_string(self);
    if (take(self, WK_STR("true")))
        return json_true();
    if (take(self, WK_STR("false")))
        return json_false();
    return take(self, WK_STR("null")) ? json_null() : read_number(self);
}

json_t *__wrap_json_loadb(const char *text, size_t size, size_t flags, json_error_t *error)
{
    const char *start = text ? text : "";
    reader self = {start, start, start + (text ? size : 0), flags, 0, error};
    json_t *root = read_value(&self);
    if (root && error)
        *error = (json_error_t){.line = -1, .column = -1, .position = (int)(self.at - start)};
    take_all_of(&self, " \t\r\n");
    if (!root || self.at == self.end || (flags & JSON_DISABLE_EOF_CHECK))
        return root;
    json_decref(root);
    return fail(&self, json_error_end_of_input_expected, "expected the end of the text");
}

json_t *__wrap_json_loads(const char *text, size_t flags, json_error_t *error)
{
    return __wrap_json_loadb(text, text ? strlen(text) : 0, flags, error);
}

/* As in jansson, a read that fails ends the text. */
json_t *__wrap_json_loadfd(int file, size_t flags, json_error_t *error)
{
    wk_buf text = {0};
    for (char *room; (room = wk_buf_reserve(&text, READ_BYTES));) {
        ssize_t size = TEMP_FAILURE_RETRY(read(file, room, READ_BYTES));
        if (size <= 0)
            break;
        text.len += (size_t)size;
    }
    json_t *root = text.failed ? made(&(reader){.error = error}, NULL)
                               : __wrap_json_loadb(text.ptr, text.len, flags, error);
    wk_buf_fini(&text);
    return root;
}
