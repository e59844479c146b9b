/* errand.h: one operation other than inference, done where it holds up no loop.
 * An errand that has started runs to its end, also if its caller goes. */
#pragma once

#include "frontend/operations.h"

/* Lives inside its owner, which zeroes it and sets the first seven members. */
typedef struct wk_errand {
    const wk_frontend *frontend;
    wk_operation operation;
    wk_claim claim; /* the errand fills in the model */
    wk_arguments arguments;

    /* Optional. Fills in the arguments after the query, on the thread of the operation. */
    wk_error *(*read)(struct wk_errand *errand);

    /* Optional. Runs in place of the operation, and where that would. It adds to `answer`. */
    wk_error *(*run)(struct wk_errand *errand);

    /* Runs once, on the loop, perhaps inside wk_errand_start. Takes err. Without one, answer is as
     * for wk_operation_run, and lasts until this returns. It may free the errand. */
    void (*done)(struct wk_errand *errand, wk_error *err, wk_str answer);

    wk_job job;
    wk_error *error;
    wk_buf answer;
    wk_buf scope; /* a copy, since the keys may be reloaded while it runs */
} wk_errand;

/* Thread: the loop's. Checks the caller's API key first. */
void wk_errand_start(wk_errand *errand, wk_loop *loop);
