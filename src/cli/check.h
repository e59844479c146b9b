/* check.h: `whelk check`, which lists the problems of repositories without serving them. */
#pragma once

#include "base/buf.h"
#include "whelk/whelk.h"

#include <stdio.h>

int wk_check_main(int argc, char **argv);

/* Start with {.out = ...}, and perhaps as_json. Text is written as each model is added. */
typedef struct {
    FILE *out;
    bool as_json;
    size_t model_count;
    size_t failed_count; /* of those */
    size_t error_count;
    size_t warning_count;
    wk_buf findings; /* so far, as JSON */
    wk_buf models;
} wk_check_printer;

void wk_check_printer_add(wk_check_printer *printer, const WHELK_CheckedModel *model);

/* Writes the summary, or all of the JSON. False without memory. */
bool wk_check_printer_finish(wk_check_printer *printer, bool has_loaded);

void wk_check_printer_fini(wk_check_printer *printer);
