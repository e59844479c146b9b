/* stripe.c: see stripe.h. */
#include "model/stripe.h"

#include <pthread.h>
#include <sched.h>

#define OWN_STRIPES (WK_STRIPE_COUNT - 1)
#define SHUT (INT64_MIN / 2)
#define BIAS (INT64_MAX / 4)

_Thread_local unsigned wk_this_stripe;

/* A bit for each stripe. Acquire and release: the next thread sees what the last one left. */
static _Atomic uint64_t taken;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_key_t key;
static bool has_key;

/* Every second stripe goes first, since some processors fetch lines in pairs. */
static unsigned stripe_of_bit(unsigned bit)
{
    return bit < OWN_STRIPES / 2 ? 2 * bit + 2 : 2 * (bit - OWN_STRIPES / 2) + 1;
}

static void give_up(void *value)
{
    (void)value;
    unsigned bit = 0;
    while (stripe_of_bit(bit) != wk_this_stripe)
        bit++;
    wk_this_stripe = WK_SHARED_STRIPE;
    atomic_fetch_and_explicit(&taken, ~((uint64_t)1 << bit), memory_order_release);
}

static void make_key(void)
{
    has_key = pthread_key_create(&key, give_up) == 0;
}

static WK_COLD void claim(void)
{
    pthread_once(&once, make_key);
    for (uint64_t seen; has_key && (seen = atomic_load(&taken)) != UINT64_MAX;) {
        unsigned bit = (unsigned)__builtin_ctzll(~seen);
        if (!atomic_compare_exchange_weak(&taken, &seen, seen | (uint64_t)1 << bit))
            continue;
        wk_this_stripe = stripe_of_bit(bit);
        if (pthread_setspecific(key, &taken) != 0)
            give_up(NULL);
        return;
    }
}

void wk_stripe_claim(void)
{
    if (wk_this_stripe == WK_SHARED_STRIPE)
        claim();
}

void wk_refcount_init(wk_refcount *count)
{
    atomic_init(&count->total, 1);
    atomic_init(&count->is_spread, false);
    for (unsigned stripe = 0; stripe < WK_STRIPE_COUNT; stripe++)
        atomic_init(&count->stripes[stripe].value, SHUT);
}

void wk_refcount_spread(wk_refcount *count)
{
    if (atomic_exchange(&count->is_spread, true))
        return;
    count->total += BIAS;
    for (unsigned stripe = 0; stripe < WK_STRIPE_COUNT; stripe++)
        count->stripes[stripe].value = 0;
}

void wk_refcount_gather(wk_refcount *count)
{
    if (!atomic_exchange(&count->is_spread, false))
        return;
    int64_t balance = 0;
    for (unsigned stripe = 0; stripe < WK_STRIPE_COUNT; stripe++)
        balance += atomic_exchange(&count->stripes[stripe].value, SHUT);
    count->total += balance - BIAS;
}

void wk_bypass_close(wk_bypass *bypass)
{
    atomic_store(&bypass->is_closed, true);
    for (unsigned stripe = 0; stripe < WK_STRIPE_COUNT; stripe++)
        while (atomic_load(&bypass->readers[stripe].value))
            sched_yield();
}

void wk_bypass_open(wk_bypass *bypass)
{
    atomic_store(&bypass->is_closed, false);
}
