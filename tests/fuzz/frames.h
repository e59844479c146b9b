/* frames.h: a gRPC client's side of HTTP/2, as plain bytes. */
#pragma once

#include "fuzz.h"

#define FUZZ_MOST_CALLS 16

typedef struct {
    uint32_t stream;
    bool has_ended; /* with its trailers */
    int status;     /* -1 if there is none, as for a request that is not gRPC */
    wk_buf headers; /* and trailers, one to a line */
    wk_buf data;
} fuzz_answer;

typedef struct {
    fuzz_answer calls[FUZZ_MOST_CALLS]; /* the first that the server spoke on */
    size_t count;
} fuzz_answers;

/* The preface, with settings that change nothing. */
void fuzz_add_preface(wk_buf *out);
void fuzz_add_frame(wk_buf *out, unsigned type, unsigned flags, uint32_t stream, wk_str payload);

/* Sorts what a server wrote by call. Checks that it is HTTP/2, and that nothing follows trailers.
 */
void fuzz_answers_init(fuzz_answers *answers, wk_str heard);
void fuzz_answers_fini(fuzz_answers *answers);

/* Takes the next message off a call's data. False if no whole one is left. */
bool fuzz_take_message(wk_str *data, wk_str *message);
