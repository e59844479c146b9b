/* coding_job.h: runs coders on a loop without holding it up. All of a loop's jobs together get a
 * millisecond or two of each turn, and take turns at that. Only a few bulky ones are under way at
 * once, which bounds their working memory. Thread: the loop's. */
#pragma once

#include "base/list.h"
#include "net/compress.h"

/* Lives inside its owner, which zeroes it and only reads it. */
typedef struct wk_coding_job {
    wk_coder *coder; /* from wk_coding_job_start until it is finished or cancelled */
    bool is_ready;
    bool has_place; /* among the bulky ones that are under way */
    void (*ready)(struct wk_coding_job *job);
    wk_list link;
} wk_coding_job;

/* Takes coder. Returns true if it has an outcome already, as a small one usually does. Otherwise
 * `ready` runs once it has, never inside this call. */
bool wk_coding_job_start(wk_coding_job *job, wk_coder *coder, void (*ready)(wk_coding_job *job));

/* Once it is ready: as wk_coder_finish. The job can then be started again. */
WK_NODISCARD wk_error *wk_coding_job_finish(wk_coding_job *job, wk_coded *out, wk_excess *excess);

/* Harmless for a job without a coder. */
void wk_coding_job_cancel(wk_coding_job *job);
