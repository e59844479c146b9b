/* region.h: the memory that a run shares with the server, in /dev/shm or on GPU 0.
 * Thread: not a loop's; the calls block. */
#pragma once

#include "perf/settings.h"

/* Start with a zeroed one. It must not move. */
typedef struct {
    char name[64]; /* set by wk_perf_region_open, so spans may point to it before */
    char key[65];  /* empty on a GPU */
    wk_client_region facts;
    char *bytes; /* on the GPU, or mapped until it is registered */
    bool registered;
} wk_perf_region;

WK_NODISCARD wk_error *wk_perf_region_open(wk_perf_region *region, wk_perf_memory kind,
                                           uint64_t size);

/* Only between opening and registering. */
WK_NODISCARD wk_error *wk_perf_region_write(wk_perf_region *region, uint64_t offset, wk_str data);

WK_NODISCARD wk_error *wk_perf_region_register(wk_perf_region *region, wk_client *client);

/* Undoes as much as was done. Only unregistering can fail. */
WK_NODISCARD wk_error *wk_perf_region_close(wk_perf_region *region, wk_client *client);
