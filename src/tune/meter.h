/* meter.h: what the search asks of the machine. It has two slots, each for one loaded config. */
#pragma once

#include "base/error.h"
#include "tune/knobs.h"

#define WK_TUNE_SLOTS 2U
#define WK_TUNE_MAX_LEVEL 1024U

/* A meter's errors have these codes in these cases, and in no other. */
#define WK_TUNE_INTERRUPTED WK_CANCELLED
#define WK_TUNE_OVERDUE WK_ALREADY_EXISTS
#define WK_TUNE_DIFFERENT WK_UNSUPPORTED

/* It lasts least_ns, and then on until there are `count` answers or most_ns have passed. */
typedef struct {
    uint32_t level; /* requests in flight */
    uint32_t count;
    uint64_t least_ns;
    uint64_t most_ns;
} wk_tune_window;

typedef struct {
    uint32_t level; /* 0 if nothing has been measured */
    bool refused;   /* the model turned requests away, so the figures mean nothing */
    uint64_t count;
    double throughput; /* rows each second */
    uint64_t p99_ns;
} wk_tune_point;

/* No call lasts beyond its deadline. After an error the slot only needs closing. */
typedef struct {
    void *context;
    uint64_t (*now_ns)(void *context);

    /* Loads the present config into slot 0, and learns what it answers. */
    wk_error *(*begin)(void *context, uint64_t deadline_ns, wk_tune_space *out);

    /* Loads a config, and checks that it answers the same. */
    wk_error *(*open)(void *context, unsigned slot, const wk_knobs *knobs, uint64_t deadline_ns);

    wk_error *(*measure)(void *context, unsigned slot, const wk_tune_window *window,
                         uint64_t deadline_ns, wk_tune_point *out);

    /* Accepts an empty slot. */
    void (*close)(void *context, unsigned slot, uint64_t deadline_ns);
} wk_tune_meter;
