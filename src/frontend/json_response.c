/* json_response.c: see json_response.h. Each put function takes the end of the text so far and
 * returns the new end. In a list every item is followed by a comma, and the last one is taken back.
 * Sizes cannot overflow: each is a small multiple of memory that exists. */
#include "frontend/json_response.h"

#include "frontend/number_list.h"

#include <inttypes.h>

#define PUT(out, literal) ((char *)mempcpy(out, literal, sizeof(literal) - 1))

#define ESCAPED_BYTE 6 /* the most that one byte of a string becomes */
#define FRAMING 128    /* the keys, punctuation and lone numbers around one object */
#define DIMENSION 20   /* with its comma */

/* The longest text of one element, with its comma; for BYTES, without the contents. */
static const uint8_t element_room[WK_TYPE_COUNT] = {
    [WK_TYPE_BOOL] = sizeof "false",
    [WK_TYPE_UINT8] = sizeof "255",
    [WK_TYPE_UINT16] = sizeof "65535",
    [WK_TYPE_UINT32] = sizeof "4294967295",
    [WK_TYPE_UINT64] = sizeof "18446744073709551615",
    [WK_TYPE_INT8] = sizeof "-128",
    [WK_TYPE_INT16] = sizeof "-32768",
    [WK_TYPE_INT32] = sizeof "-2147483648",
    [WK_TYPE_INT64] = sizeof "-9223372036854775808",
    [WK_TYPE_FP16] = WK_PRINT_MAX_REAL + 1,
    [WK_TYPE_BF16] = WK_PRINT_MAX_REAL + 1,
    [WK_TYPE_FP32] = WK_PRINT_MAX_REAL + 1,
    [WK_TYPE_FP64] = WK_PRINT_MAX_REAL + 1,
    [WK_TYPE_BYTES] = sizeof "\"\"",
};

size_t wk_json_response_room(const wk_result *result)
{
    size_t room = FRAMING + WK_PRINT_ROOM;
    size_t text = result->id.len + result->model_name.len;
    for (size_t i = 0; i < result->parameter_count; i++) {
        const wk_parameter *parameter = &result->parameters[i];
        room += FRAMING;
        text += parameter->name.len;
        text += parameter->type == WK_PARAMETER_STRING ? parameter->as_string.len : 0;
    }
    for (size_t i = 0; i < result->output_count; i++) {
        const wk_output *output = &result->outputs[i];
        room += FRAMING + output->rank * DIMENSION;
        text += output->name.len;
        if (!output->binary && !output->shared) {
            room += output->count * element_room[output->type];
            text += output->type == WK_TYPE_BYTES ? output->data.len : 0;
        }
    }
    return room + text * ESCAPED_BYTE;
}

static char *close_list(char *out, char closer)
{
    out -= out[-1] == ',';
    *out = closer;
    return out + 1;
}

/* A byte that is not UTF-8 becomes U+FFFD. */
static char *put_escape(char *out, unsigned char c)
{
    static const char letters[] = {['\b'] = 'b', ['\t'] = 't', ['\n'] = 'n', ['\f'] = 'f',
                                   ['\r'] = 'r', ['"'] = '"',  ['\\'] = '\\'};
    if (c >= 0x80)
        return PUT(out, "\\uFFFD");
    *out++ = '\\';
    if (c < sizeof letters && letters[c]) {
        *out++ = letters[c];
        return out;
    }
    out = PUT(out, "u00");
    *out++ = (char)('0' + c / 16);
    *out++ = "0123456789ABCDEF"[c % 16];
    return out;
}

/* Whether all eight bytes are ASCII that needs no escape. */
static bool is_plain(uint64_t word)
{
    const uint64_t ones = UINT64_C(0x0101010101010101);
    /* A subtraction borrows into the top bit of a byte that is too small. */
    uint64_t borrows =
        (word - ones * ' ') | ((word ^ ones * '"') - ones) | ((word ^ ones * '\\') - ones);
    return !((borrows | word) & ones * 0x80);
}

/* Copies the next eight bytes, or the last four to seven, if they are plain. Returns how many. */
static size_t copy_plain(char *out, const char *from, size_t left)
{
    uint32_t head;
    uint32_t tail;
    size_t size = WK_MIN(left, 8);
    if (size < 4)
        return 0;
    memcpy(&head, from, 4);
    memcpy(&tail, from + size - 4, 4);
    if (!is_plain((uint64_t)head << 32 | tail))
        return 0;
    memcpy(out, &head, 4);
    memcpy(out + size - 4, &tail, 4);
    return size;
}

/* Writes the characters that start before `until`, one by one, and moves *from beyond them. */
static char *put_characters(char *out, wk_str text, size_t *from, size_t until)
{
    size_t at = *from;
    while (at < until) {
        unsigned char c = (unsigned char)text.ptr[at];
        if (c >= ' ' && c < 0x80 && c != '"' && c != '\\') {
            *out++ = text.ptr[at++];
            continue;
        }
        size_t length = c < 0x80 ? 0 : wk_utf8_length((wk_str){text.ptr + at, text.len - at});
        out = length ? mempcpy(out, text.ptr + at, length) : put_escape(out, c);
        at += WK_MAX(length, 1);
    }
    *from = at;
    return out;
}

char *wk_json_put_string(char *out, wk_str text)
{
    *out++ = '"';
    for (size_t at = 0; at < text.len;) {
        size_t copied = copy_plain(out, text.ptr + at, text.len - at);
        out += copied;
        at += copied;
        if (!copied)
            out = put_characters(out, text, &at, WK_MIN(at + 8, text.len));
    }
    *out++ = '"';
    return out;
}

static char *put_bool(char *out, bool value)
{
    return value ? PUT(out, "true") : PUT(out, "false");
}

char *wk_json_put_parameter(char *out, const wk_parameter *parameter)
{
    out = PUT(wk_json_put_string(out, parameter->name), ":");
    switch (parameter->type) {
    case WK_PARAMETER_BOOL:
        return put_bool(out, parameter->as_bool);
    case WK_PARAMETER_INT:
        return wk_put_signed(out, parameter->as_int);
    case WK_PARAMETER_UINT:
        return wk_put_unsigned(out, parameter->as_uint);
    case WK_PARAMETER_DOUBLE:
        return wk_put_real(out, parameter->as_double);
    default:
        return wk_json_put_string(out, parameter->as_string);
    }
}

char *wk_json_put_elements(char *out, const wk_output *output)
{
    wk_str rest = output->data;
    switch (output->type) {
    case WK_TYPE_BYTES:
        for (wk_str element; wk_bytes_next(&rest, &element);)
            out = PUT(wk_json_put_string(out, element), ",");
        return out;
    case WK_TYPE_BOOL:
        for (uint64_t i = 0; i < output->count; i++)
            out = PUT(put_bool(out, rest.ptr[i] != 0), ",");
        return out;
    default:
        return wk_put_list(out, output->type, rest.ptr, output->count);
    }
}

static char *put_output(char *out, const wk_output *output)
{
    out = wk_json_put_string(PUT(out, "{\"name\":"), output->name);
    out = stpcpy(PUT(out, ",\"datatype\":\""), wk_type_name(output->type));
    out = PUT(out, "\",\"shape\":[");
    for (size_t i = 0; i < output->rank; i++)
        out = PUT(wk_put_unsigned(out, (uint64_t)output->shape[i]), ",");
    out = close_list(out, ']');
    if (output->shared)
        return PUT(out, "}");
    if (output->binary) {
        out = PUT(out, ",\"parameters\":{\"binary_data_size\":");
        return PUT(wk_put_unsigned(out, output->data.len), "}}");
    }
    out = wk_json_put_elements(PUT(out, ",\"data\":["), output);
    return PUT(close_list(out, ']'), "}");
}

wk_error *wk_json_check_is_text(const wk_output *output)
{
    wk_str rest = output->data;
    wk_str element;
    for (uint64_t index = 0; wk_bytes_next(&rest, &element); index++)
        if (!wk_utf8_valid(element))
            return wk_errorf(WK_INVALID_ARG,
                             "element %" PRIu64 " of output '%.*s' is not UTF-8 text, so JSON "
                             "cannot carry it; ask for this output with the parameter "
                             "\"binary_data\": true",
                             index, WK_STR_ARG(output->name));
    return NULL;
}

wk_error *wk_json_write_response(const wk_result *result, char *room, wk_str *out)
{
    char *end = PUT(room, "{");
    if (result->id.len)
        end = PUT(wk_json_put_string(PUT(end, "\"id\":"), result->id), ",");
    end = wk_json_put_string(PUT(end, "\"model_name\":"), result->model_name);
    end = PUT(wk_put_signed(PUT(end, ",\"model_version\":\""), result->model_version), "\"");
    if (result->parameter_count) {
        end = PUT(end, ",\"parameters\":{");
        for (size_t i = 0; i < result->parameter_count; i++)
            end = PUT(wk_json_put_parameter(end, &result->parameters[i]), ",");
        end = close_list(end, '}');
    }
    end = PUT(end, ",\"outputs\":[");
    for (size_t i = 0; i < result->output_count; i++) {
        const wk_output *output = &result->outputs[i];
        if (output->type == WK_TYPE_BYTES && !output->binary)
            WK_TRY(wk_json_check_is_text(output));
        end = PUT(put_output(end, output), ",");
    }
    end = PUT(close_list(end, ']'), "}");
    *out = (wk_str){room, (size_t)(end - room)};
    return NULL;
}
