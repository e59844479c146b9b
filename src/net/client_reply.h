/* client_reply.h: parses an HTTP/1.1 reply from bytes that may be split anywhere. No sockets. */
#pragma once

#include "net/client_channel.h"
#include "net/http1_parser.h"

typedef enum {
    WK_REPLY_HEAD,
    WK_REPLY_BODY,
    WK_REPLY_UNTIL_CLOSE, /* the reply is whole when the connection ends */
    WK_REPLY_CHUNKS,
    WK_REPLY_DONE,
} wk_reply_state;

/* Zero it for each reply. It owns nothing. */
typedef struct {
    wk_reply_state state;
    bool keep_alive;
    uint64_t left; /* of the body */
    wk_http1_chunks chunks;
} wk_reply_parser;

/* Takes bytes off the front of *input, all of them unless the state becomes WK_REPLY_DONE, and
 * fills in the transfer's status, head and reply. Interim replies are skipped. */
WK_NODISCARD wk_error *wk_reply_parse(wk_reply_parser *parser, wk_str *input,
                                      wk_transfer *transfer);

/* The first header of this name, in any case. Its ptr is NULL if there is none. */
wk_str wk_reply_header(const wk_transfer *transfer, wk_str name);
