/* http1_parser.h: the syntax of HTTP/1.x requests (RFC 9112), with no sockets and no allocation.
 * It is strict wherever two readers could disagree on where a request ends. */
#pragma once

#include "net/http1.h"

/* Why a request is refused. A status of 0 means that it is not. */
typedef struct {
    int status;
    char message[384];
} wk_http1_refusal;

/* Fills the refusal and returns false. */
WK_COLD bool wk_http1_refuse(wk_http1_refusal *refusal, int status, const char *format, ...)
    WK_PRINTF(3, 4);

/* ---- The head: the request line and the headers ---- */

/* Progress in finding a head's end. Zero it for each request. */
typedef struct {
    size_t size; /* bytes seen; in the end, the head's size */
    size_t line_count;
    bool complete;
} wk_http1_scan;

/* input starts with the request line, and holds all that earlier calls were given. Returns false if
 * no valid head of at most max_size bytes can come of it. */
WK_NODISCARD bool wk_http1_scan_head(wk_http1_scan *scan, wk_str input, size_t max_size,
                                     wk_http1_refusal *refusal);

typedef struct {
    wk_str method;
    wk_str path;
    wk_str query;
    size_t header_count;
    uint64_t content_length;
    bool chunked;
    bool http_1_0;
    bool keep_alive;
    bool expects_continue;
    wk_str request_id; /* not the parser's: for the reply, if there is an access log */
} wk_http1_head;

/* Parses a completely scanned head in place: it ends each name and value with a NUL, and the
 * results point into text. headers has room for scan->line_count. On failure, *head has what was
 * understood so far. */
WK_NODISCARD bool wk_http1_parse_head(const wk_http1_scan *scan, char *text, wk_header *headers,
                                      wk_http1_head *head, wk_http1_refusal *refusal);

/* ---- Chunked bodies ---- */

/* A chunk's size line with its extensions, and all trailers together. Both are ignored. */
#define WK_HTTP1_MAX_CHUNK_TEXT ((size_t)16 << 10)

/* Zero it for each body. */
typedef struct {
    int state;
    uint64_t size; /* from the digits so far */
    uint64_t left; /* of the current chunk; 0 until its size line is whole */
    size_t text_size;
    bool complete;
} wk_http1_chunks;

/* Takes bytes off the front of *input, which may be split anywhere, until it has found some of the
 * body (*data, inside input), the body is complete, or input is empty. */
WK_NODISCARD bool wk_http1_next_chunk(wk_http1_chunks *chunks, wk_str *input, wk_str *data,
                                      wk_http1_refusal *refusal);
