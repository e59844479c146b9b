/* driver.h: sends requests to a model in this process as the server's event loops would: from as
 * many threads, and in turns, so that a cheap model runs where it would run there. */
#pragma once

#include "bridge/library.h"
#include "tune/meter.h"
#include "tune/tensors.h"

typedef struct {
    TRITONSERVER_Server *server;
    const char *model;
    wk_tensor_lists samples;
} wk_driver;

/* Keeps the window's level of requests in flight. The throughput is that of requests, not rows. */
WK_NODISCARD wk_error *wk_driver_measure(const wk_driver *driver, const wk_tune_window *window,
                                         wk_tune_point *out);

/* Sends `count` requests, `at_once` at a time, going round the first `kinds` samples. Adds a packed
 * list of outputs for each, in order. */
WK_NODISCARD wk_error *wk_driver_answer(const wk_driver *driver, uint32_t count, uint32_t at_once,
                                        uint32_t kinds, wk_buf *out);
