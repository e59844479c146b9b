/* http1_parser.c: see http1_parser.h. The scan has checked that each line of a head ends in CR LF,
 * so the loops over its bytes stop at a CR and need no other bound. */
#include "net/http1_parser.h"

#include "net/limits.h"

#include <stdarg.h>
#include <stdio.h>

#define TLS_HANDSHAKE 0x16

bool wk_http1_refuse(wk_http1_refusal *refusal, int status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(refusal->message, sizeof refusal->message, format, args);
    va_end(args);
    refusal->status = status;
    return false;
}

/* One bit for each of the letters, the digits and !#$%&'*+-.^_`|~ */
static bool is_token(char c)
{
    static const uint64_t bits[4] = {0x03ff6cfa00000000, 0x57ffffffc7fffffe};
    unsigned char byte = (unsigned char)c;
    return bits[byte >> 6] >> (byte & 63) & 1;
}

static bool is_visible(char c)
{
    return (unsigned char)c > ' ' && c != 0x7f;
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static bool is_text(char c)
{
    return is_visible(c) || is_blank(c);
}

static wk_str between(const char *start, const char *end)
{
    return (wk_str){start, (size_t)(end - start)};
}

/* ---- The head ---- */

bool wk_http1_scan_head(wk_http1_scan *scan, wk_str input, size_t max_size,
                        wk_http1_refusal *refusal)
{
    if (input.len && !is_token(input.ptr[0]))
        return wk_http1_refuse(refusal, 400, "%s",
                               input.ptr[0] == TLS_HANDSHAKE
                                   ? "this port speaks plain HTTP, not TLS"
                                   : "the request does not start with an HTTP method");
    size_t limit = WK_MIN(input.len, max_size);
    const char *line_feed;
    while ((line_feed = memchr(input.ptr + scan->size, '\n', limit - scan->size))) {
        scan->size = (size_t)(line_feed - input.ptr) + 1;
        if (line_feed[-1] != '\r')
            return wk_http1_refuse(refusal, 400, "line %zu of the request ends in LF, not CR LF",
                                   scan->line_count + 1);
        scan->complete = line_feed[-2] == '\n';
        if (scan->complete)
            return true;
        if (scan->line_count++ > wk_limits.http_headers)
            return wk_http1_refuse(refusal, 431, "the request exceeds the limit of %zu headers",
                                   wk_limits.http_headers);
    }
    scan->size = limit;
    if (limit < max_size)
        return true;
    if (!scan->line_count)
        return wk_http1_refuse(refusal, 414, "the request line exceeds the limit of %zu bytes",
                               max_size);
    return wk_http1_refuse(refusal, 431, "the request's headers exceed the limit of %zu bytes",
                           max_size);
}

static void split_target(wk_str target, wk_http1_head *head)
{
    const char *end = target.ptr + target.len;
    const char *mark = memchr(target.ptr, '?', target.len);
    head->path = between(target.ptr, mark ? mark : end);
    head->query = between(mark ? mark + 1 : end, end);
    if (target.ptr[0] == '/')
        return;

    /* The form that proxies are sent: http://host/path. */
    wk_str rest = head->path;
    wk_str scheme = wk_str_cut(&rest, '/');
    if ((wk_str_eq_nocase(scheme, WK_STR("http:")) || wk_str_eq_nocase(scheme, WK_STR("https:"))) &&
        wk_str_starts(rest, WK_STR("/"))) {
        const char *slash = memchr(rest.ptr + 1, '/', rest.len - 1);
        head->path = slash ? between(slash, rest.ptr + rest.len) : WK_STR("/");
    }
}

static bool parse_version(wk_str version, wk_http1_head *head, wk_http1_refusal *refusal)
{
    head->http_1_0 = wk_str_eq(version, WK_STR("HTTP/1.0"));
    if (head->http_1_0 || wk_str_eq(version, WK_STR("HTTP/1.1")))
        return true;
    if (wk_str_eq(head->method, WK_STR("PRI")))
        return wk_http1_refuse(refusal, 505,
                               "this port speaks HTTP/1.1, not HTTP/2; gRPC has a port of its own");
    return wk_http1_refuse(refusal, wk_str_starts(version, WK_STR("HTTP/")) ? 505 : 400,
                           "expected HTTP/1.1 or HTTP/1.0 after the path, got '%.*s'",
                           WK_STR_ARG(version));
}

static bool parse_request_line(char **cursor, wk_http1_head *head, wk_http1_refusal *refusal)
{
    char *at = *cursor;
    while (is_token(*at))
        at++;
    head->method = between(*cursor, at);
    const char *target = at + 1;
    if (*at == ' ')
        for (at++; is_visible(*at);)
            at++;
    if (*at != ' ' || at == target)
        return wk_http1_refuse(refusal, 400,
                               "the request line is not of the form 'METHOD /path HTTP/1.1'");
    split_target(between(target, at), head);

    const char *version = ++at;
    while (at[0] != '\r' || at[1] != '\n')
        at++;
    *cursor = at + 2;
    return parse_version(between(version, at), head, refusal);
}

static bool parse_header(char **cursor, wk_header *header, wk_http1_refusal *refusal)
{
    char *at = *cursor;
    if (is_blank(*at))
        return wk_http1_refuse(refusal, 400, "a header may not continue on another line");
    while (is_token(*at))
        at++;
    header->name = between(*cursor, at);
    if (*at != ':' || !header->name.len)
        return wk_http1_refuse(
            refusal, 400, "expected a header as 'Name: value', got the byte 0x%02x after '%.*s'",
            (unsigned char)*at, WK_STR_ARG(header->name));
    *at++ = '\0';

    while (is_blank(*at))
        at++;
    const char *value = at;
    while (is_text(*at))
        at++;
    if (at[0] != '\r' || at[1] != '\n')
        return wk_http1_refuse(refusal, 400, "header '%.*s' holds the control character 0x%02x",
                               WK_STR_ARG(header->name), (unsigned char)*at);
    *cursor = at + 2;
    while (at > value && is_blank(at[-1]))
        at--;
    *at = '\0';
    header->value = between(value, at);
    return true;
}

/* What the headers have said so far about the message and the connection. */
typedef struct {
    wk_http1_head *head;
    wk_http1_refusal *refusal;
    bool has_length;
    bool has_host;
    bool asks_close;
    bool asks_keep_alive;
} framing;

static bool note_length(framing *self, wk_str value)
{
    uint64_t length;
    if (value.ptr[0] < '0' || value.ptr[0] > '9' || !wk_str_to_u64(value, &length))
        return wk_http1_refuse(self->refusal, 400,
                               "Content-Length: expected a number of bytes, got '%.*s'",
                               WK_STR_ARG(value));
    if (self->has_length && length != self->head->content_length)
        return wk_http1_refuse(self->refusal, 400, "the Content-Length headers disagree");
    self->has_length = true;
    self->head->content_length = length;
    return true;
}

static bool note_transfer_encoding(framing *self, wk_str value)
{
    if (self->head->http_1_0)
        return wk_http1_refuse(self->refusal, 400, "HTTP/1.0 has no Transfer-Encoding");
    if (self->head->chunked)
        return wk_http1_refuse(self->refusal, 400, "Transfer-Encoding is given more than once");
    if (!wk_str_eq_nocase(value, WK_STR("chunked")))
        return wk_http1_refuse(self->refusal, 501,
                               "Transfer-Encoding: expected 'chunked', got '%.*s'",
                               WK_STR_ARG(value));
    self->head->chunked = true;
    return true;
}

static bool note_connection(framing *self, wk_str value)
{
    while (value.len) {
        wk_str option = wk_str_trim(wk_str_cut(&value, ','));
        self->asks_close |= wk_str_eq_nocase(option, WK_STR("close"));
        self->asks_keep_alive |= wk_str_eq_nocase(option, WK_STR("keep-alive"));
    }
    return true;
}

static bool note_expect(framing *self, wk_str value)
{
    if (value.len && !wk_str_eq_nocase(value, WK_STR("100-continue")))
        return wk_http1_refuse(self->refusal, 417, "Expect: expected '100-continue', got '%.*s'",
                               WK_STR_ARG(value));
    self->head->expects_continue = value.len && !self->head->http_1_0;
    return true;
}

static bool note_host(framing *self, wk_str value)
{
    (void)value;
    if (self->has_host)
        return wk_http1_refuse(self->refusal, 400, "Host is given more than once");
    self->has_host = true;
    return true;
}

#define NAME(literal) .name = {literal, sizeof(literal) - 1}

static const struct {
    wk_str name;
    bool (*note)(framing *self, wk_str value);
} framing_headers[] = {
    {NAME("Host"), .note = note_host},
    {NAME("Content-Length"), .note = note_length},
    {NAME("Connection"), .note = note_connection},
    {NAME("Transfer-Encoding"), .note = note_transfer_encoding},
    {NAME("Expect"), .note = note_expect},
};

static bool note_header(framing *self, const wk_header *header)
{
    for (size_t i = 0; i < WK_COUNT_OF(framing_headers); i++) {
        wk_str name = framing_headers[i].name;
        if (name.len == header->name.len && wk_str_eq_nocase(name, header->name))
            return framing_headers[i].note(self, header->value);
    }
    return true;
}

bool wk_http1_parse_head(const wk_http1_scan *scan, char *text, wk_header *headers,
                         wk_http1_head *head, wk_http1_refusal *refusal)
{
    *head = (wk_http1_head){0};
    if (!parse_request_line(&text, head, refusal))
        return false;
    framing self = {.head = head, .refusal = refusal};
    for (; head->header_count + 1 < scan->line_count; head->header_count++) {
        wk_header *header = &headers[head->header_count];
        if (!parse_header(&text, header, refusal) || !note_header(&self, header))
            return false;
    }
    if (head->chunked && self.has_length)
        return wk_http1_refuse(refusal, 400,
                               "a request may not have both Content-Length and Transfer-Encoding");
    head->keep_alive = !self.asks_close && (!head->http_1_0 || self.asks_keep_alive);
    return true;
}

/* ---- Chunked bodies ---- */

/* Each names what the next byte is part of. */
typedef enum {
    SIZE_START,
    SIZE,
    AFTER_SIZE,
    EXTENSION,
    SIZE_LF,
    DATA,
    DATA_CR,
    DATA_LF,
    TRAILER_START,
    TRAILER_NAME,
    TRAILER_VALUE,
    TRAILER_LF,
    LAST_LF,
    END,
    INVALID,
} chunk_state;

static int hex_value(char c)
{
    if (c >= '0' && c <= '9')
        return c - '0';
    int lower = c | 0x20;
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

static chunk_state after_size(char c)
{
    if (c == '\r')
        return SIZE_LF;
    if (c == ';')
        return EXTENSION;
    return is_blank(c) ? AFTER_SIZE : INVALID;
}

static chunk_state in_size(wk_http1_chunks *chunks, char c)
{
    int digit = hex_value(c);
    if (digit < 0)
        return chunks->state == SIZE ? after_size(c) : INVALID;
    if (chunks->size >> 60)
        return INVALID;
    chunks->size = chunks->size << 4 | (uint64_t)digit;
    return SIZE;
}

static chunk_state when(bool valid, chunk_state next)
{
    return valid ? next : INVALID;
}

static chunk_state next_state(wk_http1_chunks *chunks, char c)
{
    switch (chunks->state) {
    case SIZE_START:
    case SIZE:
        return in_size(chunks, c);
    case AFTER_SIZE:
        return after_size(c);
    case EXTENSION:
        return c == '\r' ? SIZE_LF : when(is_text(c), EXTENSION);
    case SIZE_LF:
        chunks->left = chunks->size;
        chunks->size = 0;
        return when(c == '\n', chunks->left ? DATA : TRAILER_START);
    case DATA_CR:
        return when(c == '\r', DATA_LF);
    case DATA_LF:
        return when(c == '\n', SIZE_START);
    case TRAILER_START:
        return c == '\r' ? LAST_LF : when(is_token(c), TRAILER_NAME);
    case TRAILER_NAME:
        return c == ':' ? TRAILER_VALUE : when(is_token(c), TRAILER_NAME);
    case TRAILER_VALUE:
        return c == '\r' ? TRAILER_LF : when(is_text(c), TRAILER_VALUE);
    case TRAILER_LF:
        return when(c == '\n', TRAILER_START);
    default:
        return when(c == '\n', END);
    }
}

static const char *expectation(int state)
{
    if (state < DATA)
        return "a chunk's size in hexadecimal, then CR LF";
    return state < TRAILER_START ? "CR LF after as many bytes as the chunk's size says"
                                 : "trailers or CR LF after the last chunk";
}

bool wk_http1_next_chunk(wk_http1_chunks *chunks, wk_str *input, wk_str *data,
                         wk_http1_refusal *refusal)
{
    *data = (wk_str){input->ptr, 0};
    for (; input->len && !chunks->complete; input->ptr++, input->len--) {
        if (chunks->state == DATA) {
            *data = (wk_str){input->ptr, (size_t)WK_MIN(chunks->left, input->len)};
            *input = (wk_str){input->ptr + data->len, input->len - data->len};
            chunks->left -= data->len;
            chunks->state = chunks->left ? DATA : DATA_CR;
            chunks->text_size = 0;
            return true;
        }
        chunk_state next = next_state(chunks, *input->ptr);
        if (next == INVALID)
            return wk_http1_refuse(refusal, 400, "chunked body: expected %s, got the byte 0x%02x",
                                   expectation(chunks->state), (unsigned char)*input->ptr);
        if (++chunks->text_size > WK_HTTP1_MAX_CHUNK_TEXT)
            return wk_http1_refuse(refusal, 431,
                                   "chunk extensions or trailers exceed the limit of %zu bytes",
                                   WK_HTTP1_MAX_CHUNK_TEXT);
        chunks->state = (int)next;
        chunks->complete = next == END;
    }
    return true;
}
