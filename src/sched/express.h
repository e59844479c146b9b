/* express.h: runs a cheap model on every event loop at once.
 *
 * A thread in a turn keeps its cheap requests in its own stripe, and at the end of the turn runs
 * them on an instance that is the stripe's alone, which it gets once it has proved busy. It takes
 * no lock and writes nothing that another thread uses. Whatever turns out not to be cheap goes on
 * to the model's queue. */
#pragma once

#include "model/stripe.h"
#include "sched/batch.h"
#include "sched/dispatcher.h"

typedef struct wk_express_stripe wk_express_stripe;

/* Its owner sets the first three, and zeroes the rest. */
typedef struct wk_express {
    wk_dispatcher *dispatcher;
    const wk_batch_rules *rules; /* which must allow it */

    /* Takes a request that was accepted. Called with no lock. */
    void (*pass_on)(struct wk_express *express, wk_request *request);

    wk_express_stripe *stripes[WK_STRIPE_COUNT]; /* each for its own thread */
    uint16_t
        seen[WK_STRIPE_COUNT]; /* the same; cheap requests, until it has asked for an instance */
} wk_express;

/* Whether the backend allows it, and the config asks for nothing that only one queue can give.
 * config is NULL for one request at a time. */
bool wk_express_suits(const wk_model *model, const Inference__ModelDynamicBatching *config,
                      const wk_batch_rules *rules);

/* Thread: any. True if it has taken the request, as a scheduler's submit does. */
bool wk_express_take(wk_express *express, wk_request *request);

/* No request is left. */
void wk_express_fini(wk_express *express);
