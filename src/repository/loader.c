/* loader.c: see loader.h. */
#include "repository/loader.h"

#include "base/no_memory.h"
#include "ensemble/ensemble.h"
#include "repository/copying.h"
#include "repository/members.h"
#include "repository/plan.h"
#include "repository/record.h"
#include "repository/tenancy.h"
#include "telemetry/log.h"

/* For files that change after each try, as when a backend writes beside them. */
#define MOST_TRIES 5

typedef struct {
    wk_server *server;
    wk_catalog *catalog;
    wk_record *record;
    const wk_order *order;
    wk_stamp stamp;
    wk_terms terms; /* has references to its origin and agents */
    wk_plan plan;
    wk_models old;  /* what was served before */
    wk_models next; /* for each version of the plan; NULL where it has failed */
    bool is_published;
    wk_verdict verdict;
} attempt;

/* Takes cause, and keeps the first. Returns whether there was none. */
static bool passes(attempt *self, wk_fault fault, int64_t version, wk_error *cause)
{
    if (cause && fault == WK_FAULT_VERSION)
        wk_record_blame(self->catalog, self->record, version, cause);
    else if (cause)
        WK_LOG_ERROR("Poll failed for model directory '" WK_ID "': %s", WK_ID_ARG(self->record),
                     cause->message);
    if (self->verdict.cause)
        wk_error_free(cause);
    else if (cause)
        self->verdict = (wk_verdict){fault, version, cause};
    return !cause;
}

static wk_model *version_in(const wk_models *models, int64_t version)
{
    for (size_t i = 0; i < models->count; i++)
        if (models->items[i] && models->items[i]->info.version == version)
            return models->items[i];
    return NULL;
}

static bool is_in(const wk_models *models, const wk_model *model)
{
    return model && version_in(models, model->info.version) == model;
}

static bool are_same(const wk_models *a, const wk_models *b)
{
    return a->count == b->count && memcmp((const void *)a->items, (const void *)b->items,
                                          a->count * sizeof(wk_model *)) == 0;
}

static wk_error *make_plan(attempt *self)
{
    const wk_options *options = self->server->runtime.options;
    const wk_order *order = self->order;
    wk_terms *terms = &self->terms;
    WK_TRY(wk_record_models(self->catalog, self->record, &self->old));
    terms->origin = wk_origin_ref(order->origin);
    if (!terms->origin)
        WK_TRY(
            wk_origin_read(options, order->location, order->config, self->stamp, &terms->origin));
    self->stamp = terms->origin->stamp;
    wk_location location = wk_download_view(terms->origin->download, &terms->origin->location);
    WK_TRY(wk_agents_begin(options, location.folder, terms->origin->config, &terms->agents));
    if (wk_agents_moved_to(terms->agents))
        location.folder = location.path = wk_agents_moved_to(terms->agents);
    WK_TRY(wk_plan_complete(options, &location, terms->origin->config, &self->plan));
    terms->config = self->plan.config;
    self->next.items = (wk_model **)calloc(self->plan.version_count, sizeof(wk_model *));
    self->next.count = self->next.items ? self->plan.version_count : 0;
    return self->next.items ? NULL : wk_error_no_memory();
}

static wk_error *ready_version(attempt *self, int64_t version, wk_model **out)
{
    wk_terms *terms = &self->terms;
    terms->stamp = wk_origin_stamp_version(terms->origin, version);
    wk_model *served = version_in(&self->old, version);
    if (served && wk_tenancy_can_stay(served, terms)) {
        *out = wk_model_ref(served);
        return NULL;
    }
    WK_TRY(wk_record_expect(self->catalog, self->record, version, wk_ensemble_of(terms->config)));
    wk_error *err = wk_tenancy_load(self->server, terms, version, out);
    return self->order->circle ? wk_error_wrap(err, "circular dependency between ensembles: %s",
                                               self->order->circle)
                               : err;
}

static void regroup(attempt *self)
{
    for (size_t i = 0; i < self->next.count && !self->verdict.cause; i++) {
        wk_model *model = self->next.items[i];
        wk_error *err =
            is_in(&self->old, model) ? wk_tenancy_regroup(model, self->terms.config) : NULL;
        if (err)
            WK_LOG_ERROR("failed to change the instances of '" WK_ID "': %s",
                         WK_ID_ARG(self->record), err->message);
        passes(self, WK_FAULT_VERSION, self->plan.versions[i], err);
    }
}

static void publish(attempt *self)
{
    wk_agents_complete(self->terms.agents);
    for (size_t i = 0; i < self->next.count; i++)
        if (self->next.items[i])
            wk_tenancy_admit(self->next.items[i], self->catalog, self->record, &self->terms);
    for (size_t i = 0; i < self->old.count; i++) {
        wk_model *successor = version_in(&self->next, self->old.items[i]->info.version);
        if (successor && successor != self->old.items[i])
            wk_tenancy_end(self->old.items[i], successor);
    }
    wk_record_serve(self->catalog, self->record, &self->next);
    for (size_t i = 0; i < self->old.count; i++)
        if (!version_in(&self->next, self->old.items[i]->info.version))
            wk_tenancy_end(self->old.items[i], NULL);

    /* A drain that began meanwhile has missed these. */
    for (size_t i = 0; i < self->next.count && self->server->phase != WK_SERVING; i++)
        if (self->next.items[i])
            self->next.items[i]->scheduler->kind->drain(self->next.items[i]->scheduler);
    self->is_published = true;
    WK_LOG_INFO("successfully loaded '" WK_ID "'", WK_ID_ARG(self->record));
}

static void discard(attempt *self)
{
    for (size_t i = 0; i < self->next.count; i++) {
        wk_model *model = self->next.items[i];
        if (is_in(&self->old, model))
            WK_LOG_FAILURE(wk_tenancy_regroup(model, NULL), "failed to restore the instances");
        else if (model)
            wk_tenancy_end(model, NULL);
    }
    wk_agents_fail(self->terms.agents);
}

static void run(attempt *self)
{
    wk_error *err = make_plan(self);
    if (self->terms.origin)
        err = wk_download_reword(self->terms.origin->download, err);
    if (!passes(self, self->plan.lacks_version ? WK_FAULT_NO_VERSION : WK_FAULT_UNREADABLE,
                WK_ANY_VERSION, err)) {
        discard(self);
        return;
    }
    bool serves_part = self->order->is_at_start;
    bool has_any = false;
    for (size_t i = 0; i < self->next.count && (serves_part || !self->verdict.cause); i++) {
        int64_t version = self->plan.versions[i];
        err = ready_version(self, version, &self->next.items[i]);
        has_any |= passes(self, WK_FAULT_VERSION, version, err);
    }
    regroup(self);
    if (!self->verdict.cause || (serves_part && has_any))
        publish(self);
    else
        discard(self);
}

static bool withdraw_all(wk_catalog *catalog, wk_record *record)
{
    bool had_any = false;
    for (wk_model *model; (model = wk_record_withdraw(catalog, record)); had_any = true) {
        wk_tenancy_end(model, NULL);
        wk_model_unref(model);
    }
    return had_any;
}

/* Why some of the models are ensembles that cannot work with what is served now, or NULL. */
static wk_error *find_misfit(const wk_models *models)
{
    for (size_t i = 0; i < models->count; i++) {
        const wk_model *model = models->items[i];
        wk_error *err = model && !model->backend ? wk_ensemble_check(model) : NULL;
        if (err && !wk_error_is_no_memory(err))
            return err;
        wk_error_free(err);
    }
    return NULL;
}

/* What was served stays after a failure, unless it is an ensemble that cannot work any more, or a
 * poll has found a second model of its name. */
static bool may_stay(const attempt *self)
{
    if (self->order->is_polled && self->order->location->other_place)
        return false;
    wk_error *misfit = find_misfit(&self->old);
    if (!misfit)
        return true;
    WK_LOG_ERROR("ensemble '" WK_ID "' is unloaded until its members fit again: %s",
                 WK_ID_ARG(self->record), misfit->message);
    wk_error_free(misfit);
    return false;
}

static void settle(attempt *self)
{
    const wk_record *record = self->record;
    bool has_failed = self->verdict.cause;
    bool is_withdrawn =
        !self->is_published && !may_stay(self) && withdraw_all(self->catalog, self->record);
    bool is_ensemble = self->terms.origin && wk_ensemble_of(self->terms.origin->config);
    wk_settlement result = {.verdict = &self->verdict, .stamp = self->stamp.whole};
    bool has_served = self->old.items ? self->old.count > 0 : record->origin != NULL;
    if (!self->is_published && !is_withdrawn && has_served) {
        result.origin = record->origin;
        result.is_current = record->is_current;
        result.is_lacking = record->is_lacking;
    } else {
        /* As in Triton, neither an ensemble nor a model with a bad config counts for readiness. */
        result.origin = self->is_published || is_ensemble ? self->terms.origin : NULL;
        result.is_current = !has_failed;
        result.is_lacking = self->verdict.fault == WK_FAULT_NO_VERSION ||
                            (self->verdict.fault == WK_FAULT_VERSION && !is_ensemble);
    }
    wk_record_settle(self->catalog, self->record, &result);
    if (is_withdrawn || (self->is_published && !are_same(&self->old, &self->next)))
        wk_members_note_change(self->catalog, record);

    /* A member that changed before the record had this origin has not marked it. */
    wk_error *misfit = self->is_published ? find_misfit(&self->next) : NULL;
    if (misfit)
        self->record->needs_review = true;
    wk_error_free(misfit);
}

static wk_verdict try_once(wk_server *server, wk_record *record, const wk_order *order,
                           wk_stamp stamp)
{
    attempt self = {.server = server,
                    .catalog = &server->catalog,
                    .record = record,
                    .order = order,
                    .stamp = stamp};
    bool needs_review = atomic_exchange(&record->needs_review, false);
    wk_record_begin(self.catalog, record, order->is_requested);
    wk_order again = *order;
    if (!order->origin && !order->config && !order->location->is_unconfirmed &&
        record->is_current && record->origin->stamp.whole == stamp.whole) {
        /* No file has changed, so a config that came with an earlier load stays in force. */
        again.origin = record->origin;
        self.order = &again;
        if (!needs_review) {
            wk_record_settle(
                self.catalog, record,
                &(wk_settlement){&self.verdict, record->origin, stamp.whole, .is_current = true});
            return self.verdict;
        }
    }
    run(&self);
    settle(&self);
    wk_models_fini(&self.next);
    wk_models_fini(&self.old);
    wk_plan_fini(&self.plan);
    wk_agents_unref(self.terms.agents);
    wk_origin_unref(self.terms.origin);
    return self.verdict;
}

wk_verdict wk_load(wk_server *server, const wk_order *order)
{
    const wk_location *location = order->location;
    wk_record *record = wk_catalog_hold(&server->catalog, location->name, location->name_space);
    if (!record)
        return (wk_verdict){WK_FAULT_UNREADABLE, WK_ANY_VERSION, wk_error_no_memory()};
    bool is_member = !order->is_requested && !order->origin;
    if (is_member && record->is_current && record->origin->upload) { /* it stays as it was sent */
        wk_catalog_let_go(&server->catalog, record);
        return (wk_verdict){0};
    }
    wk_stamp stamp = order->origin ? order->origin->stamp : wk_stamp_model(location);
    wk_verdict verdict = try_once(server, record, order, stamp);
    for (int tries = 1; verdict.cause && !order->origin && !order->is_polled &&
                        tries < MOST_TRIES && wk_await_copy(server, location, &stamp);
         tries++) {
        wk_error_free(verdict.cause);
        verdict = try_once(server, record, order, stamp);
    }
    wk_catalog_let_go(&server->catalog, record);
    return verdict;
}

void wk_unload(wk_server *server, wk_record *record)
{
    withdraw_all(&server->catalog, record);
    wk_record_dismiss(&server->catalog, record);
    wk_members_note_change(&server->catalog, record);
}

typedef struct {
    wk_claims *claims;
    wk_claim claim;
    wk_lease lease;
    wk_origin *origin; /* a reference, which keeps the claim's name */
} review;

static bool claim_marked(wk_record *record, void *context)
{
    review *self = context;
    if (!record->needs_review || !record->origin)
        return false;
    self->claim = (wk_claim){.name = record->origin->location.name, .owner = self};
    if (!wk_claims_try(self->claims, &self->claim))
        return false;
    self->lease = (wk_lease){.name = self->claim.name};
    if (!wk_lease_try(self->claims, &self->lease)) {
        wk_claims_release(self->claims, &self->claim, 1);
        return false;
    }
    self->origin = wk_origin_ref(record->origin);
    return true;
}

void wk_review_ensembles(wk_server *server)
{
    review self = {.claims = &server->claims};
    while (server->phase != WK_STOPPED &&
           wk_catalog_visit(&server->catalog, NULL, claim_marked, &self)) {
        wk_order order = {.location = &self.origin->location, .origin = self.origin};
        wk_error_free(wk_load(server, &order).cause);
        wk_lease_end(self.claims, &self.lease);
        wk_claims_release(self.claims, &self.claim, 1);
        wk_origin_unref(self.origin);
    }
}
