/* edit.h: changes fields in the text of a config, and leaves its comments and layout alone. */
#pragma once

#include "config/message_text.h"

#include "model_config.pb-c.h"

/* Everything lives in the arena. Each change parses the text anew, and so replaces `model`. */
typedef struct {
    wk_arena *arena;
    wk_source source;
    const Inference__ModelConfig *model;
} wk_edit;

/* path only names the text in errors. */
WK_NODISCARD wk_error *wk_edit_begin(wk_edit *edit, wk_arena *arena, const char *path, wk_str text);

/* In each of these, block is edit->model or a message within it. */

/* Adds fields, as text, at the block's end. */
WK_NODISCARD wk_error *wk_edit_add(wk_edit *edit, const void *block, const char *format, ...)
    WK_PRINTF(3, 4);

/* Gives a field this value, as text, in place of any that it has. NULL takes the field out. */
WK_NODISCARD wk_error *wk_edit_set(wk_edit *edit, const void *block, const char *field,
                                   const char *value);
