/* limiter.c: see limiter.h. Each execution adds the instance's priority to its `spent`, and the
 * waiter that has spent least goes first. An instance that was idle starts level with the latest
 * users of its resources, so it cannot save up turns. A waiter that cannot be served keeps its
 * resources from those behind it, so a large need is not starved by small ones. */
#include "model/limiter.h"

#include "base/list.h"
#include "telemetry/log.h"

#include <pthread.h>

typedef struct {
    wk_list link;
    bool is_global;
    int device;       /* unless it is global */
    bool is_reserved; /* only within serve_line */
    uint64_t supply;
    uint64_t used;
    uint64_t lent;  /* of that, by permits with loans */
    uint64_t level; /* the most that an instance had spent when it got some */
    wk_list needs;
    char name[];
} resource;

typedef struct {
    wk_list link;
    resource *of;
    uint32_t count;
} need;

struct wk_permit {
    wk_limiter *limiter;
    const char *model_name;
    int device;
    uint32_t priority;
    size_t need_count;

    /* Under the limiter's lock. */
    bool holds;
    unsigned loan_count;
    wk_list link;      /* in the line, or in no list */
    wk_alarm *granted; /* NULL for a thread that waits */
    uint64_t spent;
    need needs[];
};

struct wk_limiter {
    const wk_options *options;
    wk_alarms *alarms;
    pthread_mutex_t lock;
    pthread_cond_t served;
    wk_list resources; /* lock; each lasts while a permit needs it */
    wk_list loans;     /* lock */
    wk_list line;      /* lock; by rising `spent` */
};

wk_error *wk_limiter_new(const wk_options *options, wk_alarms *alarms, wk_limiter **out)
{
    *out = NULL;
    if (!options->limits_rate) {
        if (wk_options_next(options, WK_SETTING_RESOURCE, NULL))
            WK_LOG_WARNING(
                "--rate-limit-resource has no effect: it needs --rate-limit=execution_count");
        return NULL;
    }
    wk_limiter *limiter = *out = malloc(sizeof *limiter);
    if (!limiter)
        return wk_error_no_memory();
    *limiter = (wk_limiter){.options = options,
                            .alarms = alarms,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .served = PTHREAD_COND_INITIALIZER};
    wk_list_init(&limiter->resources);
    wk_list_init(&limiter->loans);
    wk_list_init(&limiter->line);
    return NULL;
}

void wk_limiter_free(wk_limiter *limiter)
{
    if (!limiter)
        return;
    pthread_cond_destroy(&limiter->served);
    pthread_mutex_destroy(&limiter->lock);
    free(limiter);
}

/* ---- Taking turns ---- */

/* The counts may wrap around; those that are compared lie close together. */
static bool is_less(uint64_t spent, uint64_t other)
{
    return (int64_t)(spent - other) < 0;
}

static bool may_borrow(const wk_permit *permit)
{
    wk_list_each (link, &permit->limiter->loans) {
        const wk_loan *loan = WK_CONTAINER_OF(link, wk_loan, link);
        if (loan->borrower
                ? strcmp(loan->borrower, permit->model_name) == 0
                : !loan->lender || strcmp(loan->lender->model_name, permit->model_name) != 0)
            return true;
    }
    return false;
}

static bool can_serve(const wk_permit *permit)
{
    bool borrows = may_borrow(permit);
    for (const need *at = permit->needs; at < permit->needs + permit->need_count; at++) {
        const resource *of = at->of;
        if (borrows ? of->used - of->lent + at->count > of->supply
                    : of->is_reserved || of->used + at->count > of->supply)
            return false;
    }
    return true;
}

static void serve(wk_permit *permit)
{
    wk_list_remove(&permit->link);
    permit->holds = true;
    for (need *at = permit->needs; at < permit->needs + permit->need_count; at++) {
        at->of->used += at->count;
        if (is_less(at->of->level, permit->spent))
            at->of->level = permit->spent;
    }
}

/* The caller's own permit needs no word. */
static void serve_line(wk_limiter *limiter, const wk_permit *own)
{
    wk_list_each (link, &limiter->resources)
        WK_CONTAINER_OF(link, resource, link)->is_reserved = false;
    wk_list_each (link, &limiter->line) {
        wk_permit *permit = WK_CONTAINER_OF(link, wk_permit, link);
        if (!can_serve(permit)) {
            for (size_t i = 0; i < permit->need_count; i++)
                permit->needs[i].of->is_reserved = true;
            continue;
        }
        serve(permit);
        if (permit != own && permit->granted)
            wk_alarm_arm(limiter->alarms, permit->granted, 0);
        else if (permit != own)
            pthread_cond_broadcast(&limiter->served);
    }
}

static void join_line(wk_permit *permit, wk_alarm *granted)
{
    permit->granted = granted;
    for (const need *at = permit->needs; at < permit->needs + permit->need_count; at++)
        if (is_less(permit->spent, at->of->level))
            permit->spent = at->of->level;
    wk_list *line = &permit->limiter->line;
    wk_list *ahead = line->previous;
    while (ahead != line && is_less(permit->spent, WK_CONTAINER_OF(ahead, wk_permit, link)->spent))
        ahead = ahead->previous;
    wk_list_prepend(ahead, &permit->link);
}

static void recall(wk_loan *loan)
{
    wk_permit *lender = loan->lender;
    loan->lender = NULL;
    if (lender && --lender->loan_count == 0)
        for (size_t i = 0; i < lender->need_count; i++)
            lender->needs[i].of->lent -= lender->needs[i].count;
}

static void let_go(wk_permit *permit)
{
    wk_list_each (link, &permit->limiter->loans)
        if (WK_CONTAINER_OF(link, wk_loan, link)->lender == permit)
            recall(WK_CONTAINER_OF(link, wk_loan, link));
    wk_list_remove(&permit->link);
    for (size_t i = 0; permit->holds && i < permit->need_count; i++)
        permit->needs[i].of->used -= permit->needs[i].count;
    permit->holds = false;
}

bool wk_permit_ask(wk_permit *permit, wk_alarm *granted)
{
    if (permit->need_count == 0)
        return true;
    pthread_mutex_lock(&permit->limiter->lock);
    if (!permit->holds && wk_list_empty(&permit->link)) {
        join_line(permit, granted);
        serve_line(permit->limiter, permit);
    }
    bool holds = permit->holds;
    pthread_mutex_unlock(&permit->limiter->lock);
    return holds;
}

void wk_permit_await(wk_permit *permit)
{
    if (wk_permit_ask(permit, NULL))
        return;
    pthread_mutex_lock(&permit->limiter->lock);
    while (!permit->holds)
        pthread_cond_wait(&permit->limiter->served, &permit->limiter->lock);
    pthread_mutex_unlock(&permit->limiter->lock);
}

void wk_permit_finish(wk_permit *permit, wk_alarm *granted)
{
    if (permit->need_count == 0)
        return;
    pthread_mutex_lock(&permit->limiter->lock);
    let_go(permit);
    permit->spent += permit->priority;
    if (granted)
        join_line(permit, granted);
    serve_line(permit->limiter, permit);
    pthread_mutex_unlock(&permit->limiter->lock);
}

void wk_permit_withdraw(wk_permit *permit)
{
    if (permit->need_count == 0)
        return;
    pthread_mutex_lock(&permit->limiter->lock);
    if (permit->holds || !wk_list_empty(&permit->link)) {
        let_go(permit);
        serve_line(permit->limiter, permit);
    }
    pthread_mutex_unlock(&permit->limiter->lock);
}

void wk_loan_begin(wk_limiter *limiter, wk_loan *loan, wk_permit *lender, const char *borrower)
{
    pthread_mutex_lock(&limiter->lock);
    *loan = (wk_loan){.borrower = borrower};
    if (lender && lender->holds) {
        loan->lender = lender;
        for (size_t i = 0; lender->loan_count == 0 && i < lender->need_count; i++)
            lender->needs[i].of->lent += lender->needs[i].count;
        lender->loan_count++;
    }
    wk_list_append(&limiter->loans, &loan->link);
    serve_line(limiter, NULL);
    pthread_mutex_unlock(&limiter->lock);
}

void wk_loan_end(wk_limiter *limiter, wk_loan *loan)
{
    pthread_mutex_lock(&limiter->lock);
    recall(loan);
    wk_list_remove(&loan->link);
    pthread_mutex_unlock(&limiter->lock);
}

/* ---- Resources ---- */

/* With any --rate-limit-resource, there is what those give; with none, the largest single need. */
static uint64_t supply_of(const wk_limiter *limiter, const resource *subject)
{
    uint64_t supply = 0;
    const wk_setting *at = wk_options_next(limiter->options, WK_SETTING_RESOURCE, NULL);
    if (!at)
        wk_list_each (link, &subject->needs)
            supply = WK_MAX(supply, WK_CONTAINER_OF(link, need, link)->count);
    for (; at; at = wk_options_next(limiter->options, WK_SETTING_RESOURCE, at)) {
        uint64_t count;
        uint64_t device;
        bool applies = subject->is_global || !wk_str_to_u64(wk_str_of(at->key), &device) ||
                       device == (uint64_t)subject->device;
        if (applies && strcmp(at->group, subject->name) == 0 &&
            wk_str_to_u64(wk_str_of(at->value), &count))
            supply = WK_MAX(supply, count);
    }
    return supply;
}

/* NULL without memory. */
static resource *find_or_add(wk_limiter *limiter, const char *name, bool is_global, int device)
{
    wk_list_each (link, &limiter->resources) {
        resource *at = WK_CONTAINER_OF(link, resource, link);
        if (strcmp(at->name, name) == 0 && (at->is_global || is_global || at->device == device))
            return at;
    }
    size_t size = strlen(name) + 1;
    resource *added = wk_zalloc(sizeof *added + size);
    if (!added)
        return NULL;
    memcpy(added->name, name, size);
    added->is_global = is_global;
    added->device = device;
    wk_list_init(&added->needs);
    wk_list_append(&limiter->resources, &added->link);
    return added;
}

static wk_error *add_need(wk_permit *permit, const char *model_name,
                          const Inference__ModelRateLimiter__Resource *wanted)
{
    resource *found = find_or_add(permit->limiter, wanted->name, wanted->global, permit->device);
    if (!found)
        return wk_error_no_memory();
    need *own = permit->needs;
    while (own < permit->needs + permit->need_count && own->of != found)
        own++;
    if (own == permit->needs + permit->need_count) {
        permit->need_count++;
        own->of = found;
        wk_list_append(&found->needs, &own->link);
    }
    own->count = wanted->count; /* of two mentions the last holds, as in Triton */
    found->supply = supply_of(permit->limiter, found);

    if (found->is_global != (bool)wanted->global)
        return wk_errorf(WK_INVALID_ARG,
                         "Resource \"%s\" is present as both global and device-specific resource "
                         "in the model configuration. Model '%s' has global: %s for it; every "
                         "loaded group that names it must say the same",
                         found->name, model_name, wanted->global ? "true" : "false");
    if (found->supply < own->count)
        return wk_errorf(WK_INVALID_ARG,
                         "Resource count for \"%s\" is limited to %llu which will prevent "
                         "scheduling of one or more model instances, the minimum required count "
                         "is %u. Lower the count in model '%s', or start with "
                         "--rate-limit-resource=%s:%u",
                         found->name, (unsigned long long)found->supply, own->count, model_name,
                         found->name, own->count);
    return NULL;
}

static void remove_needs(wk_permit *permit)
{
    for (need *at = permit->needs; at < permit->needs + permit->need_count; at++) {
        wk_list_remove(&at->link);
        at->of->supply = supply_of(permit->limiter, at->of);
        if (wk_list_empty(&at->of->needs)) {
            wk_list_remove(&at->of->link);
            free(at->of);
        }
    }
}

wk_error *wk_permit_new(wk_limiter *limiter, const char *model_name,
                        const Inference__ModelInstanceGroup *group, int device, wk_permit **out)
{
    *out = NULL;
    size_t count = group->rate_limiter ? group->rate_limiter->n_resources : 0;
    wk_permit *permit = wk_zalloc(sizeof *permit + count * sizeof(need));
    if (!permit)
        return wk_error_no_memory();
    permit->limiter = limiter;
    permit->model_name = model_name;
    permit->device = device;
    permit->priority = wk_group_priority(group);
    wk_list_init(&permit->link);

    wk_error *err = NULL;
    pthread_mutex_lock(&limiter->lock);
    for (size_t i = 0; i < count && !err; i++)
        if (group->rate_limiter->resources[i]->count)
            err = add_need(permit, model_name, group->rate_limiter->resources[i]);
    if (err)
        remove_needs(permit);
    else if (permit->need_count)
        permit->spent = permit->needs[0].of->level;
    serve_line(limiter, NULL); /* a supply may have grown */
    pthread_mutex_unlock(&limiter->lock);
    if (err)
        free(permit);
    else
        *out = permit;
    return err;
}

void wk_permit_free(wk_permit *permit)
{
    if (!permit)
        return;
    pthread_mutex_lock(&permit->limiter->lock);
    let_go(permit);
    remove_needs(permit);
    serve_line(permit->limiter, NULL);
    pthread_mutex_unlock(&permit->limiter->lock);
    free(permit);
}
