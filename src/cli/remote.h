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
            .help = "The server; localhost:8000 for HTTP and localhost:8001 for gRPC. https:// "   \
                    "or grpcs:// asks for TLS, and unix:PATH is a Unix socket.",                   \
            .letter = 'u'                                                                          \
    }
#define WK_HEADER_FLAG                                                                             \
    {                                                                                              \
        "header", WK_FLAG_TEXT, "NAME:VALUE",                                                      \
            .help = "A header for every request. May be repeated.", .letter = 'H'                  \
    }
/* WK_ACCESS_FLAG_COUNT rows: WK_HEADER_FLAG, and those for an API key and for TLS. */
#define WK_ACCESS_FLAG_COUNT 6
#define WK_ACCESS_FLAG(name, form, text)                                                           \
    {                                                                                              \
        name, WK_FLAG_TEXT, form, .help = (text), .yields = true                                   \
    }
#define WK_ACCESS_FLAGS                                                                            \
    WK_HEADER_FLAG,                                                                                \
        WK_ACCESS_FLAG("api-key-file", "FILE",                                                     \
                       "Send the API key in this file. Default: $WHELK_API_KEY."),                 \
        WK_ACCESS_FLAG("tls-ca", "FILE",                                                           \
                       "Use TLS, and trust these authorities and not the system's."),              \
        WK_ACCESS_FLAG("tls-cert", "FILE", "Use TLS, and show this certificate."),                 \
        WK_ACCESS_FLAG("tls-key", "FILE", "Its private key."),                                     \
        WK_ACCESS_FLAG("tls-server-name", "NAME",                                                  \
                       "Use TLS, and expect this name in place of the URL's.")
#define WK_TIMEOUT_FLAG(seconds)                                                                   \
    {                                                                                              \
        "timeout", WK_FLAG_INTEGER, "SECONDS", seconds,                                            \
            .help = "How long to wait for each reply; 0 is for ever."                              \
    }

/* Sets config's headers and tls from WK_ACCESS_FLAGS, which start in this row. The headers live in
 * arena. */
WK_NODISCARD wk_error *wk_remote_read_access(const wk_command_line *line, size_t row,
                                             wk_arena *arena, wk_client_config *config);

/* A client with a loop of its own. Start with a zeroed one. */
typedef struct {
    wk_loops *loops;
    wk_client *client;
} wk_remote;

/* After a failure too, wk_remote_close cleans up. */
WK_NODISCARD wk_error *wk_remote_open(wk_remote *remote, const wk_client_config *config);
void wk_remote_close(wk_remote *remote);
