/* plan.h: a compiled workflow, as whelk_nvtabular/plan.py writes it. Constant once read. */
#pragma once

#include "base/siphash.h"
#include "nvtabular/step.h"

#include <jansson.h>

#define WK_NVT_PLAN_VERSION 1

typedef enum {
    WK_NVT_FLAT,   /* [rows * columns] */
    WK_NVT_ROWS,   /* [rows, columns] */
    WK_NVT_PACKED, /* [1, rows * columns] */
} wk_nvt_layout;

/* Columns of one length, written row by row. */
typedef struct {
    const char *name;
    wk_type type;
    wk_nvt_layout layout;
    uint32_t *steps;
    size_t step_count;
} wk_nvt_output;

typedef struct {
    wk_buf bytes;
    json_t *program;
    wk_arena arena;
    wk_nvt_step *steps;
    size_t step_count;
    wk_nvt_output *outputs;
    size_t output_count;
    const char *origin;     /* such as "NVTabular 0.7.1" */
    const json_t *notes;    /* warnings for the log */
    bool is_self_contained; /* the compiler read no file outside the workflow's folder */
} wk_nvt_plan;

/* Reads a whole file, which must be intact and compiled for this key. *plan starts zeroed. Call
 * wk_nvt_plan_fini, which zeroes it again, also after a failure. */
WK_NODISCARD wk_error *wk_nvt_plan_read(wk_nvt_plan *plan, int file, wk_digest key);
void wk_nvt_plan_fini(wk_nvt_plan *plan);
