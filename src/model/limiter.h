/* limiter.h: the rate limiter. An instance executes only while it holds all of the resources that
 * its group names. Instances that want the same resource take turns, in proportions set by their
 * priorities; others do not wait for them.
 *
 * Thread: any, but one at a time for each permit. Its lock comes after a dispatcher's, and before
 * the alarms'. */
#pragma once

#include "base/list.h"
#include "config/config.h"
#include "model/alarm.h"
#include "model/options.h"

typedef struct wk_limiter wk_limiter;

/* One instance's right to execute. */
typedef struct wk_permit wk_permit;

/* Gives NULL if the options do not limit the rate. Borrows options and alarms. */
WK_NODISCARD wk_error *wk_limiter_new(const wk_options *options, wk_alarms *alarms,
                                      wk_limiter **out);

/* No permit is left. Accepts NULL. */
void wk_limiter_free(wk_limiter *limiter);

/* Fails if the group's needs could never be met. Borrows model_name. An instance that is on no GPU
 * counts as device 0. */
WK_NODISCARD wk_error *wk_permit_new(wk_limiter *limiter, const char *model_name,
                                     const Inference__ModelInstanceGroup *group, int device,
                                     wk_permit **out);

/* Accepts NULL. */
void wk_permit_free(wk_permit *permit);

/* Whether the permit now holds its resources. If not it keeps a place in line, and `granted` fires
 * once it does; asking again then says so. */
bool wk_permit_ask(wk_permit *permit, wk_alarm *granted);

/* Blocks until it holds them. */
void wk_permit_await(wk_permit *permit);

/* Gives up the resources after an execution. With `granted`, it also takes its next place in line
 * in the same step, which is what lets a high priority go twice in a row. Ask afterwards. */
void wk_permit_finish(wk_permit *permit, wk_alarm *granted);

/* Gives up the resources or the place in line, if it has either, without using a turn. */
void wk_permit_withdraw(wk_permit *permit);

/* While a model's call is open, the model that it calls may use the resources of all executions
 * that wait for calls, ahead of the line. Otherwise those could wait for what they hold themselves.
 */
typedef struct {
    wk_list link;
    wk_permit *lender;    /* NULL once it holds nothing */
    const char *borrower; /* a model's name; NULL for any but the lender's */
} wk_loan;

/* Borrows loan and borrower until wk_loan_end. lender may be NULL, and may be freed meanwhile. */
void wk_loan_begin(wk_limiter *limiter, wk_loan *loan, wk_permit *lender, const char *borrower);
void wk_loan_end(wk_limiter *limiter, wk_loan *loan);

/* What an execution costs the group's instances: at least 1. */
static inline uint32_t wk_group_priority(const Inference__ModelInstanceGroup *group)
{
    return group->rate_limiter && group->rate_limiter->priority ? group->rate_limiter->priority : 1;
}
