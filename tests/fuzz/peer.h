/* peer.h: a client that talks to one of our protocols, through a real loop and a pair of sockets.
 * It runs on that loop, one step to a turn, so that no result depends on timing. */
#pragma once

#include "fuzz.h"
#include "net/listener.h"

typedef struct {
    wk_service service;

    /* Optional. Waits until other threads have posted all that they owe the loop, and says whether
     * they owed anything. */
    bool (*await_threads)(void);
} fuzz_port;

/* Sends each piece once the one before has been read. When the server has nothing more to say, it
 * hangs up and waits for the connection to be freed. Adds what the server wrote to *heard. */
void fuzz_converse(const fuzz_port *port, wk_str input, fuzz_split split, wk_buf *heard);
