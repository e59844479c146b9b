/* findings.h: what is wrong with one model, each thing once and with its place. It comes as errors
 * from the checking thread, and as warnings in the log from any thread. */
#pragma once

#include "base/arena.h"
#include "base/problems.h"
#include "config/config.h"
#include "repository/download.h"
#include "whelk/whelk.h"

/* Start with {.path = ...}. */
typedef struct {
    const char *path;        /* borrowed: the model's, or "" */
    const wk_config *config; /* borrowed, to find lines in; NULL for messages about the layout */
    const wk_download *download; /* borrowed, to say the paths in the store; or NULL */
    WHELK_Finding *items;
    uint32_t count;
    uint32_t capacity;
    bool is_incomplete; /* memory ran out */
    wk_collector collector;
    wk_arena arena;
} wk_findings;

void wk_findings_fini(wk_findings *findings);

/* The log's warnings go to findings from now on, and so do its errors with `errors_too`: a plan
 * logs as one what it goes on despite. With NULL they are dropped. */
void wk_findings_hear_log(wk_findings *findings, bool errors_too);

/* Gives the log back. */
void wk_findings_leave_log(void);

/* This thread's problems go to findings from now on; NULL ends that. */
void wk_findings_collect(wk_findings *findings);

/* Both take err, and accept NULL. */
void wk_findings_add_error(wk_findings *findings, wk_error *err);
void wk_findings_add_warning(wk_findings *findings, wk_error *err);

/* The rest is for findings that the log does not go to. */
bool wk_findings_have_error(const wk_findings *findings);
void wk_findings_drop_errors(wk_findings *findings);

/* By file and line. */
void wk_findings_sort(wk_findings *findings);
