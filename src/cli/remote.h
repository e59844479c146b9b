/* remote.h: what the commands that talk to a server share: their flags, and the connection. */
#pragma once

#include "cli/flag.h"
#include "client/client.h"

/* The words are in the order of wk_client_protocol. */
#define WK_PROTOCOL_FLAG                                                                           \
    {                                                                                              \
        "protocol", WK_FLAG_CHOICE, "http|grpc", "http", .help = "The protocol.", .letter = 'i'    \
    }
#define WK_URL_FLAG                                                                                \
    {                                                                                              \
        "url", WK_FLAG_TEXT, "HOST:PORT",                                                          \
            .help = "The server; localhost:8000 for HTTP and localhost:8001 for gRPC.",            \
            .letter = 'u'                                                                          \
    }
#define WK_HEADER_FLAG                                                                             \
    {                                                                                              \
        "header", WK_FLAG_TEXT, "NAME:VALUE",                                                      \
            .help = "A header for every request. May be repeated.", .letter = 'H'                  \
    }
#define WK_TIMEOUT_FLAG(seconds)                                                                   \
    {                                                                                              \
        "timeout", WK_FLAG_INTEGER, "SECONDS", seconds,                                            \
            .help = "How long to wait for each reply; 0 is for ever."                              \
    }

/* Sets config's headers from the uses of the flag in this row. They live in arena. */
WK_NODISCARD wk_error *wk_remote_read_headers(const wk_command_line *line, size_t row,
                                              wk_arena *arena, wk_client_config *config);

/* A client with a loop of its own. Start with a zeroed one. */
typedef struct {
    wk_loops *loops;
    wk_client *client;
} wk_remote;

/* After a failure too, wk_remote_close cleans up. */
WK_NODISCARD wk_error *wk_remote_open(wk_remote *remote, const wk_client_config *config);
void wk_remote_close(wk_remote *remote);
