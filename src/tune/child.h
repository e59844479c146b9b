/* child.h: the tuner's side of a worker. It forks, so the tuner must have only one thread. */
#pragma once

#include "tune/worker.h"

#include <sys/types.h>

/* What all children share. */
typedef struct {
    TRITONSERVER_ServerOptions *options;
    const char *model;
    bool shows_log;              /* on standard error; else it is kept, to explain a failure */
    int signals;                 /* a descriptor that is readable once the user has interrupted */
    void (*tick)(void *context); /* called now and then during a wait */
    void *context;
} wk_child_setting;

/* A zeroed one has no process. */
typedef struct {
    const wk_child_setting *setting;
    pid_t pid;
    int socket;
    int log;
    bool is_busy; /* with an order that no one waits for any more */
} wk_child;

WK_NODISCARD wk_error *wk_child_start(wk_child *child, const wk_child_setting *setting);

/* Replaces *out with what the order gives. Its errors keep the rule in tune/meter.h, and those of
 * the model itself are WK_INVALID_ARG. */
WK_NODISCARD wk_error *wk_child_ask(wk_child *child, wk_order order, wk_str bytes,
                                    uint64_t deadline_ns, wk_buf *out);

/* Takes err, and appends to it from the log: what follows the last `opening` on its line, or with
 * NULL the last line. */
WK_NODISCARD wk_error *wk_child_quote_log(const wk_child *child, wk_error *err,
                                          const char *opening);

/* Lets it unload its model if there is time, and kills it if not. */
void wk_child_end(wk_child *child, uint64_t deadline_ns);
