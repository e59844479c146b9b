/* labels.h: the names of an output's classes, one on each line of a file. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

typedef struct {
    const char **names;
    size_t count;
} wk_labels;

/* The labels live in the arena. A byte-order mark and CRLF line ends are not part of any. */
WK_NODISCARD wk_error *wk_labels_read(const char *path, wk_arena *arena, wk_labels *out);

WK_NODISCARD wk_error *wk_labels_copy(const wk_labels *labels, wk_arena *arena, wk_labels *out);
