/* claims.h: whose turn it is to change which model. Thread: any.
 *
 * Only the holder of a claim on a name loads or unloads the models of that name. Nobody waits for a
 * claim while holding one, so there is no deadlock. The lock comes after the catalog's. */
#pragma once

#include "base/list.h"

#include <pthread.h>

typedef struct {
    wk_list link;
    const char *name;  /* borrowed */
    const void *owner; /* its claims do not exclude each other */
} wk_claim;

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    wk_list held;        /* lock */
    unsigned operations; /* lock */
    unsigned loads;      /* lock */
} wk_claims;

void wk_claims_init(wk_claims *claims);
void wk_claims_fini(wk_claims *claims);

/* Waits until all of the names are free at once. */
void wk_claims_take(wk_claims *claims, wk_claim *wanted, size_t count);
bool wk_claims_try(wk_claims *claims, wk_claim *wanted);
void wk_claims_release(wk_claims *claims, wk_claim *held, size_t count);

/* Around each load of a version: no more than `limit` run at a time. */
void wk_claims_begin_load(wk_claims *claims, unsigned limit);
void wk_claims_end_load(wk_claims *claims);

/* Around all that may take a claim, so that a stop can wait for it. */
void wk_claims_enter(wk_claims *claims);
void wk_claims_leave(wk_claims *claims);

/* False if some have not left by the deadline. */
bool wk_claims_await_idle(wk_claims *claims, uint64_t deadline_ns);
