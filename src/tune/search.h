/* search.h: which configs to try within the budget, and whether the best of them beats the present
 * one. It has no clock and no model: both come from a meter. */
#pragma once

#include "tune/climb.h"

#define WK_TUNE_MAX_TRIALS 200U
#define WK_TUNE_MAX_ROUNDS 9U

typedef struct {
    uint64_t goal_ns; /* a p99; 0 for none */
    uint64_t budget_ns;
    uint64_t window_ns;  /* 0 to fit it to the budget and the model */
    uint32_t max_trials; /* with the present config; up to WK_TUNE_MAX_TRIALS */
} wk_tune_wishes;

typedef struct {
    wk_knobs knobs;
    wk_knobs origin; /* that it is a move away from */
    wk_error *error; /* why it can never be chosen, or NULL */
    wk_tune_curve curve;
    wk_tune_point best; /* after re-runs, their median */
} wk_tune_trial;

typedef enum {
    WK_TUNE_NONE_BETTER,
    WK_TUNE_WITHIN_NOISE,
    WK_TUNE_UNCONFIRMED, /* the re-runs were cut short */
    WK_TUNE_CONFIRMED,
} wk_tune_verdict;

typedef struct {
    wk_tune_space space;
    wk_tune_trial trials[WK_TUNE_MAX_TRIALS]; /* the first is the present config */
    size_t trial_count;
    size_t leader;
    bool is_exhausted; /* no move from the leader was left to try */
    bool is_interrupted;

    wk_tune_verdict verdict;
    wk_tune_point rounds[WK_TUNE_MAX_ROUNDS][2]; /* the present config's, and the leader's */
    size_t round_count;
    double gain;  /* the leader's mean advantage in those */
    double noise; /* what that had to exceed */
} wk_tune_outcome;

typedef enum {
    WK_TUNE_TRIAL_BEGAN, /* the last one */
    WK_TUNE_TRIAL_ENDED,
    WK_TUNE_TRIAL_FELL, /* the leader, in its re-runs */
    WK_TUNE_ROUND_BEGAN,
    WK_TUNE_ROUND_ENDED,
} wk_tune_event;

typedef struct {
    void *context;
    void (*notice)(void *context, wk_tune_event event, const wk_tune_outcome *so_far);
} wk_tune_observer;

/* *out starts zeroed. Fails only if the present config cannot be measured. */
WK_NODISCARD wk_error *wk_tune_search(const wk_tune_wishes *wishes, const wk_tune_meter *meter,
                                      const wk_tune_observer *observer, wk_tune_outcome *out);

/* The trial to print: the leader if it is confirmed, or if the user would not wait for that. */
size_t wk_tune_advice(const wk_tune_outcome *outcome);

void wk_tune_outcome_fini(wk_tune_outcome *outcome);
