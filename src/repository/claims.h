/* claims.h: whose turn it is to change which model. Thread: any.
 *
 * A whole operation claims its names at once, and nobody waits for a claim while holding one. Each
 * load or unload within it also takes a lease on its one name, and only the holder of that changes
 * the models of the name. A model's own operations may run inside another that has the claims, so
 * they take only leases. The lock comes after the catalog's. */
#pragma once

#include "base/error.h"
#include "base/list.h"

#include <pthread.h>

typedef struct {
    wk_list link;
    const char *name;  /* borrowed */
    const void *owner; /* its claims do not exclude each other */
} wk_claim;

/* Its owner sets the first three members, and the names are borrowed. */
typedef struct {
    const char *name;
    const char *needed_by;      /* the model whose own load waits for this, or NULL */
    bool is_inner;              /* a model asks for it */
    struct wk_inner_call *wait; /* its owner's */
    bool is_held;
    wk_list link;
} wk_lease;

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    wk_list held;        /* lock */
    wk_list leases;      /* lock; held or waited for */
    unsigned operations; /* lock */
    unsigned loads;      /* lock */
} wk_claims;

void wk_claims_init(wk_claims *claims);
void wk_claims_fini(wk_claims *claims);

/* Waits until all of the names are free at once. */
void wk_claims_take(wk_claims *claims, wk_claim *wanted, size_t count);
bool wk_claims_try(wk_claims *claims, wk_claim *wanted);
void wk_claims_release(wk_claims *claims, wk_claim *held, size_t count);

/* Waits until the name is free. Fails if that would take the end of the load that needs it. */
WK_NODISCARD wk_error *wk_lease_take(wk_claims *claims, wk_lease *lease);
bool wk_lease_try(wk_claims *claims, wk_lease *lease);
void wk_lease_end(wk_claims *claims, wk_lease *lease);

/* Around each load of a version: no more than `limit` run at a time, and one more for each lease
 * that a model asks for, since a load may be waiting for that. */
void wk_claims_begin_load(wk_claims *claims, unsigned limit);
void wk_claims_end_load(wk_claims *claims);

/* Around all that may take a claim, so that a stop can wait for it. */
void wk_claims_enter(wk_claims *claims);
void wk_claims_leave(wk_claims *claims);

/* False if some have not left by the deadline. */
bool wk_claims_await_idle(wk_claims *claims, uint64_t deadline_ns);
