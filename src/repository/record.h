/* record.h: the steps by which a model's record changes. Each takes the catalog's lock, so that
 * others see it whole. Thread: the holder of the record, unless a comment says otherwise. */
#pragma once

#include "repository/catalog.h"

/* A load begins. Forgets why versions failed before. */
void wk_record_begin(wk_catalog *catalog, wk_record *record, bool is_requested);

/* The version is about to load. If nothing else is served, the model is lacking meanwhile. */
WK_NODISCARD wk_error *wk_record_expect(wk_catalog *catalog, wk_record *record, int64_t version,
                                        bool is_ensemble);

/* An expected version has failed. Copies the reason, unless an earlier model is still served. */
void wk_record_blame(wk_catalog *catalog, wk_record *record, int64_t version,
                     const wk_error *reason);

/* New references to what is served. */
WK_NODISCARD wk_error *wk_record_models(wk_catalog *catalog, wk_record *record, wk_models *out);

/* Serves these from now on, and no others; each is served already or expected, and an item may be
 * NULL. The catalog takes references of its own, and drops those of the ones that leave. */
void wk_record_serve(wk_catalog *catalog, wk_record *record, const wk_models *models);

/* Thread: any, under the lock. Whether it was asked for by name, or a config of it says so. */
bool wk_record_is_pinned(const wk_record *record);

/* If it is not pinned, its models have no sequence, and nothing but the catalog refers to them, no
 * request finds them until it is dismissed. */
bool wk_record_shut_if_idle(wk_catalog *catalog, wk_record *record);

/* Stops serving the lowest version, and hands over its reference. NULL once there is none. */
wk_model *wk_record_withdraw(wk_catalog *catalog, wk_record *record);

typedef struct {
    const wk_verdict *verdict; /* copied */
    wk_origin *origin;         /* gets another reference; may be NULL */
    uint64_t stamp;
    bool is_current;
    bool is_lacking;
} wk_settlement;

/* A load ends. */
void wk_record_settle(wk_catalog *catalog, wk_record *record, const wk_settlement *settlement);

/* An unload: forgets all but the numbers of the versions that were served. */
void wk_record_dismiss(wk_catalog *catalog, wk_record *record);

/* Thread: any. A model that was served has been destroyed. With `forgets`, its entry goes too. */
void wk_record_note_gone(wk_catalog *catalog, wk_record *record, int64_t version, bool forgets);
