/* respond.h: turns a worker's record into a response of the server's. */
#pragma once

#include "kit/host.h"
#include "python/host/record.h"

/* Both members are NULL for the final flag alone. */
typedef struct {
    TRITONBACKEND_Response *response;
    wk_error *err;
} wk_py_answer;

/* Copies all that the record has. What goes wrong becomes the answer's error. */
wk_py_answer wk_py_answer_make(TRITONBACKEND_ResponseFactory *factory, const wk_py_record *record);

/* Takes the answer. */
void wk_py_answer_send(TRITONBACKEND_ResponseFactory *factory, wk_py_answer answer, bool is_final);

/* Sends a copy of err as the final response. */
void wk_py_respond_error(TRITONBACKEND_ResponseFactory *factory, const wk_error *err);
