/* classify.h: turns an output into its highest values, each as "value:index[:label]". */
#pragma once

#include "frontend/result.h"

#define WK_CLASSIFY_MAX_ELEMENTS 1000000 /* in one item of a batch */

typedef struct {
    uint64_t classes; /* how many to keep; capped at the number of values */
    bool batched;     /* classify each item of the first dimension by itself */
    const char *(*label)(void *context, size_t index); /* gives NULL for a class without one */
    void *context;
} wk_classifier;

/* Replaces the type, shape and data of output with a BYTES tensor in arena. Of equal values the
 * first ranks higher, and NaN ranks last. */
WK_NODISCARD wk_error *wk_classify(const wk_classifier *classifier, wk_arena *arena,
                                   wk_output *output);

/* The same ranking as output->classes, in arena, which borrow their labels. Empties the data. */
WK_NODISCARD wk_error *wk_classify_as_list(const wk_classifier *classifier, wk_arena *arena,
                                           wk_output *output);
