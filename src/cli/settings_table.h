/* settings_table.h: Triton's flags and ours, each with what becomes of it. */
#pragma once

#include "cli/settings.h"

/* A flag's value goes to each place that its row names. */
typedef struct {
    wk_flag flag;
    size_t offset; /* of a member of wk_settings; 0 for none */
    TRITONSERVER_Error *(*set_bool)(TRITONSERVER_ServerOptions *options, bool value);
    TRITONSERVER_Error *(*set_count)(TRITONSERVER_ServerOptions *options, unsigned value);
    TRITONSERVER_Error *(*set_text)(TRITONSERVER_ServerOptions *options, const char *value);
    wk_error *(*apply)(TRITONSERVER_ServerOptions *options, const wk_flag_value *value);
    wk_error *(*take)(wk_settings *settings, const wk_flag_value *value);

    const char *v1_initial; /* trtserver's default, if it has another */

    /* Reasons. A boolean that is false asks for nothing, and passes both. */
    const char *no_effect;
    const char *refused;
} wk_setting;

extern const wk_flag_table wk_settings_table;

/* The same rows, and after them the flags that only trtserver takes. */
extern const wk_flag_table wk_settings_table_v1;
