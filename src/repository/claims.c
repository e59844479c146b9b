/* claims.c: see claims.h. */
#include "repository/claims.h"

#include "base/thread.h"

#include <string.h>

void wk_claims_init(wk_claims *claims)
{
    *claims = (wk_claims){.lock = PTHREAD_MUTEX_INITIALIZER};
    wk_cond_init(&claims->changed);
    wk_list_init(&claims->held);
    wk_list_init(&claims->leases);
}

void wk_claims_fini(wk_claims *claims)
{
    pthread_cond_destroy(&claims->changed);
    pthread_mutex_destroy(&claims->lock);
}

static bool take_if_free(wk_claims *claims, wk_claim *wanted, size_t count)
{
    wk_list_each (link, &claims->held) {
        const wk_claim *held = WK_CONTAINER_OF(link, wk_claim, link);
        for (size_t i = 0; i < count; i++)
            if (held->owner != wanted[i].owner && strcmp(held->name, wanted[i].name) == 0)
                return false;
    }
    for (size_t i = 0; i < count; i++)
        wk_list_append(&claims->held, &wanted[i].link);
    return true;
}

void wk_claims_take(wk_claims *claims, wk_claim *wanted, size_t count)
{
    pthread_mutex_lock(&claims->lock);
    while (!take_if_free(claims, wanted, count))
        pthread_cond_wait(&claims->changed, &claims->lock);
    pthread_mutex_unlock(&claims->lock);
}

bool wk_claims_try(wk_claims *claims, wk_claim *wanted)
{
    pthread_mutex_lock(&claims->lock);
    bool is_taken = take_if_free(claims, wanted, 1);
    pthread_mutex_unlock(&claims->lock);
    return is_taken;
}

void wk_claims_release(wk_claims *claims, wk_claim *held, size_t count)
{
    pthread_mutex_lock(&claims->lock);
    for (size_t i = 0; i < count; i++)
        wk_list_remove(&held[i].link);
    pthread_cond_broadcast(&claims->changed);
    pthread_mutex_unlock(&claims->lock);
}

/* Whether the load of one model waits for that of another. */
// NOLINTNEXTLINE(misc-no-recursion): a lease that would close a circle is refused
static bool depends_on(const wk_claims *claims, const char *name, const char *other)
{
    if (strcmp(name, other) == 0)
        return true;
    wk_list_each (link, &claims->leases) {
        const wk_lease *lease = WK_CONTAINER_OF(link, wk_lease, link);
        if (lease->needed_by && strcmp(lease->needed_by, name) == 0 &&
            depends_on(claims, lease->name, other))
            return true;
    }
    return false;
}

static bool is_leased(const wk_claims *claims, const char *name)
{
    wk_list_each (link, &claims->leases) {
        const wk_lease *lease = WK_CONTAINER_OF(link, wk_lease, link);
        if (lease->is_held && strcmp(lease->name, name) == 0)
            return true;
    }
    return false;
}

wk_error *wk_lease_take(wk_claims *claims, wk_lease *lease)
{
    pthread_mutex_lock(&claims->lock);
    bool is_circular = lease->needed_by && depends_on(claims, lease->name, lease->needed_by);
    if (!is_circular) {
        wk_list_append(&claims->leases, &lease->link);
        pthread_cond_broadcast(&claims->changed); /* there may be room for one more load */
        while (is_leased(claims, lease->name))
            pthread_cond_wait(&claims->changed, &claims->lock);
        lease->is_held = true;
    }
    pthread_mutex_unlock(&claims->lock);
    if (!is_circular)
        return NULL;
    return wk_errorf(WK_INVALID_ARG,
                     "model '%s' cannot load or unload '%s' now: that one's load is waiting for "
                     "this call to return",
                     lease->needed_by, lease->name);
}

bool wk_lease_try(wk_claims *claims, wk_lease *lease)
{
    pthread_mutex_lock(&claims->lock);
    bool is_free = !is_leased(claims, lease->name);
    lease->is_held = is_free;
    if (is_free)
        wk_list_append(&claims->leases, &lease->link);
    pthread_mutex_unlock(&claims->lock);
    return is_free;
}

void wk_lease_end(wk_claims *claims, wk_lease *lease)
{
    pthread_mutex_lock(&claims->lock);
    wk_list_remove(&lease->link);
    pthread_cond_broadcast(&claims->changed);
    pthread_mutex_unlock(&claims->lock);
}

static unsigned count_inner(const wk_claims *claims)
{
    unsigned count = 0;
    wk_list_each (link, &claims->leases)
        count += WK_CONTAINER_OF(link, wk_lease, link)->is_inner;
    return count;
}

static void count_down(wk_claims *claims, unsigned *counter)
{
    pthread_mutex_lock(&claims->lock);
    (*counter)--;
    pthread_cond_broadcast(&claims->changed);
    pthread_mutex_unlock(&claims->lock);
}

void wk_claims_begin_load(wk_claims *claims, unsigned limit)
{
    pthread_mutex_lock(&claims->lock);
    while (claims->loads >= (uint64_t)WK_MAX(limit, 1) + count_inner(claims))
        pthread_cond_wait(&claims->changed, &claims->lock);
    claims->loads++;
    pthread_mutex_unlock(&claims->lock);
}

void wk_claims_end_load(wk_claims *claims)
{
    count_down(claims, &claims->loads);
}

void wk_claims_enter(wk_claims *claims)
{
    pthread_mutex_lock(&claims->lock);
    claims->operations++;
    pthread_mutex_unlock(&claims->lock);
}

void wk_claims_leave(wk_claims *claims)
{
    count_down(claims, &claims->operations);
}

bool wk_claims_await_idle(wk_claims *claims, uint64_t deadline_ns)
{
    pthread_mutex_lock(&claims->lock);
    bool in_time = true;
    while (claims->operations && in_time)
        in_time = wk_cond_wait_until(&claims->changed, &claims->lock, deadline_ns);
    bool is_idle = claims->operations == 0;
    pthread_mutex_unlock(&claims->lock);
    return is_idle;
}
