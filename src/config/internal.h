/* internal.h: what the files behind config.h share. */
#pragma once

#include "config/config.h"
#include "config/message.h"
#include "config/source.h"

#define WK_ENSEMBLE_PLATFORM "ensemble"
#define WK_TENSORRT_PLATFORM "tensorrt_plan"

struct wk_config {
    wk_arena arena;   /* holds all that the other members point to */
    wk_source source; /* zeroed unless the config came from text */
    Inference__ModelConfig *model;
};

/* A WK_INVALID_ARG about a field of message, a part of config. It points to the field in the text;
 * to the message if field is NULL or is not written there. */
WK_NODISCARD wk_error *wk_config_fault(const wk_config *config, const void *message,
                                       const char *field, const char *format, ...) WK_PRINTF(4, 5);

/* As wk_field_put, for a part of config. */
WK_NODISCARD wk_error *wk_config_put(wk_config *config, void *message, const char *field,
                                     wk_value value);

/* Sets a string field to a copy of text. */
WK_NODISCARD wk_error *wk_config_put_text(wk_config *config, void *message, const char *field,
                                          const char *text);

/* Puts a new message in the field, and gives it in *out if out is not NULL. */
WK_NODISCARD wk_error *wk_config_put_message(wk_config *config, void *message, const char *field,
                                             wk_message **out);

/* The parts of wk_config_validate. scratch is for the duration of the call. */
WK_NODISCARD wk_error *wk_config_check_sequences(const wk_config *config, wk_arena *scratch);
WK_NODISCARD wk_error *wk_config_check_ensemble(const wk_config *config, wk_arena *scratch);

/* owner has the sizes as its preferred_batch_size; `what` starts the message. */
WK_NODISCARD wk_error *wk_config_check_preferred_sizes(const wk_config *config, const void *owner,
                                                       const int32_t *sizes, size_t count,
                                                       const char *what);
