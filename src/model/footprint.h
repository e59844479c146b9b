/* footprint.h: how much memory a model takes. Engines do not say, so it is what the process gained
 * while the model loaded and warmed up, and at least the size of its files, which may be mapped.
 * Thread: any. */
#pragma once

#include "model/types.h"

#include <stdbool.h>

typedef struct {
    uint64_t changes; /* of all models, before this one */
    bool was_alone;
    int64_t heap_bytes;
    int64_t resident_bytes;
} wk_weighing;

/* Around a model's load. The second sets its memory_bytes. If another model loaded or went
 * meanwhile, only its files and what its backend reported count. model is NULL after a failure. */
void wk_weighing_begin(wk_weighing *weighing);
void wk_weighing_end(const wk_weighing *weighing, wk_model *model);

/* Around a model's destruction. With `trims`, the second returns the freed heap to the system. */
void wk_footprint_begin_release(void);
void wk_footprint_end_release(bool trims);

/* Of a file, or of all in a folder. What cannot be read counts as nothing. */
uint64_t wk_footprint_of_files(const char *path);
