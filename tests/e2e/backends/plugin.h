/* plugin.h: what the plug-ins of the tests share. Aborting the process fails the test. */
#pragma once

#include "triton/core/tritonserver.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static inline void require(bool condition, const char *what)
{
    if (condition)
        return;
    fprintf(stderr, "%s: %s\n", __BASE_FILE__, what);
    abort();
}

/* For a call that the server must not fail. */
static inline void must(TRITONSERVER_Error *err)
{
    if (err)
        require(false, TRITONSERVER_ErrorMessage(err));
}

static inline uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
