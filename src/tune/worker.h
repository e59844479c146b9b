/* worker.h: the process that holds one loaded config, and the orders that it obeys. It is a fork of
 * the tuner, so that a crash, a hang or an engine's global state ends with it. */
#pragma once

#include "tune/driver.h"

/* An order is this struct and `size` more bytes. The first is WK_ORDER_LOAD. */
typedef struct {
    enum {
        WK_ORDER_LOAD,    /* with the config as JSON, or nothing for the present one */
        WK_ORDER_STATUS,  /* gives WHELK_ServerStatus */
        WK_ORDER_CONFIG,  /* gives the completed config, as JSON */
        WK_ORDER_SAMPLES, /* with the packed requests */
        WK_ORDER_ANSWER,  /* gives packed outputs */
        WK_ORDER_MEASURE, /* gives a wk_tune_point */
    } kind;
    wk_tune_window window; /* to answer, only its level and count */
    uint32_t kinds;        /* of samples to answer */
    uint64_t size;
} wk_order;

/* A reply is this struct and `size` more bytes: what the order gives, or an error's message. */
typedef struct {
    uint64_t failed;
    uint64_t size;
} wk_order_reply;

/* Returns once the socket has closed and the model is unloaded. */
void wk_worker_serve(int socket, TRITONSERVER_ServerOptions *options, const char *model);
