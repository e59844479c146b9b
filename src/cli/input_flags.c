/* input_flags.c: see input_flags.h. */
#include "cli/input_flags.h"

#include "perf/shape.h"

wk_error *wk_input_flags_read(const wk_command_line *line, wk_input_rows rows, wk_arena *arena,
                              wk_perf_settings *out)
{
    wk_perf_shape *shapes = wk_arena_array(arena, line->use_count, sizeof *shapes);
    out->data_paths =
        (const char **)wk_arena_array(arena, line->use_count, sizeof *out->data_paths);
    if (!shapes || !out->data_paths)
        return wk_error_no_memory();
    out->shapes = shapes;
    bool random = false;
    for (const wk_flag_use *use = line->uses; use < line->uses + line->use_count; use++) {
        const char *text = use->value.text;
        if (use->row == rows.shape)
            WK_TRY(wk_perf_shape_parse(text, arena, &shapes[out->shape_count++]));
        else if (use->row == rows.input_data && strcmp(text, "zero") == 0)
            out->zero_data = true;
        else if (use->row == rows.input_data && strcmp(text, "random") == 0)
            random = true;
        else if (use->row == rows.input_data || use->row == rows.folder)
            out->data_paths[out->data_path_count++] = text;
    }
    if (random + out->zero_data + (out->data_path_count > 0) > 1)
        return wk_errorf(WK_INVALID_ARG, "--input-data: choose one of random, zero, and files");
    return NULL;
}
