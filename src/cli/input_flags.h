/* input_flags.h: --shape and --input-data, which perf_client and `whelk tune` share. */
#pragma once

#include "cli/flag.h"
#include "perf/settings.h"

/* Their places in a command's table of flags. */
typedef struct {
    size_t shape;
    size_t input_data;
    size_t folder; /* of a flag that only gives a path; input_data again if there is none */
} wk_input_rows;

/* Fills in the shapes and the source of data, in arena. out->zero_data may be set already. */
WK_NODISCARD wk_error *wk_input_flags_read(const wk_command_line *line, wk_input_rows rows,
                                           wk_arena *arena, wk_perf_settings *out);
