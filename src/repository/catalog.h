/* catalog.h: the models that a server knows, and the state of each version. Thread: any.
 * The lock is only held for a look-up or an assignment, so a request never waits for a load. */
#pragma once

#include "model/model.h"
#include "repository/origin.h"

/* Where a load failed. */
typedef enum {
    WK_FAULT_NONE,
    WK_FAULT_UNREADABLE, /* at its folder, its config or an agent */
    WK_FAULT_NO_VERSION,
    WK_FAULT_VERSION, /* a version did not load */
} wk_fault;

typedef struct {
    wk_fault fault;
    int64_t version; /* for WK_FAULT_VERSION */
    wk_error *cause;
} wk_verdict;

/* A version. With nothing set but its number, it has been unloaded. */
typedef struct {
    int64_t version;
    wk_model *model;  /* a reference, while it is served */
    wk_error *reason; /* why it is not */
    bool is_loading;
    unsigned leaving; /* how many models that it had are not destroyed yet */
} wk_entry;

/* A model. Everything is under the catalog's lock. Only the holder of the lease on its name changes
 * more than the entries and the atomics, so that one reads the rest without the lock. */
typedef struct {
    const char *name;
    const char *name_space;
    wk_entry *entries; /* sorted by version */
    size_t count;
    bool is_held;      /* so it is not forgotten */
    bool is_wanted;    /* a load has begun since the latest unload */
    bool is_requested; /* by its name, and not only as the member of an ensemble */
    bool is_lacking;   /* it makes a server with strict readiness not ready */
    bool is_current;   /* the origin is served in full */
    bool is_shut;      /* it is being evicted, and takes no more requests */
    wk_origin *origin; /* a reference: what is served, or what an ensemble is to be; or NULL */
    wk_verdict latest;
    uint64_t latest_stamp;
    uint64_t settled_ns;      /* when the latest load or unload ended */
    uint64_t memory_bytes;    /* of the versions that it last served */
    unsigned failures;        /* in a row, with that stamp */
    atomic_uint polls;        /* since the latest load */
    atomic_bool needs_review; /* an ensemble, one of whose members has come, gone or changed */
} wk_record;

typedef struct {
    pthread_rwlock_t lock;
    wk_bypass bypass; /* for wk_catalog_acquire */
    bool has_namespaces;
    wk_record **records; /* lock; sorted by name, then namespace */
    size_t count;        /* lock */
    size_t capacity;     /* lock */
} wk_catalog;

/* References to models, sorted by name, namespace and version. */
typedef struct {
    wk_model **items;
    size_t count;
} wk_models;

void wk_catalog_init(wk_catalog *catalog, bool has_namespaces);

/* No model may be left. */
void wk_catalog_fini(wk_catalog *catalog);

/* The write lock. Nothing waits while it is held. */
void wk_catalog_lock(wk_catalog *catalog);
void wk_catalog_unlock(wk_catalog *catalog);

/* A wk_model_finder. name_space is NULL for a request from outside. */
WK_NODISCARD wk_error *wk_catalog_acquire(wk_catalog *catalog, const char *name_space,
                                          const char *name, int64_t version, wk_model **out);

/* The versions that are ready, of the models of this name or, if it is NULL, of all. */
WK_NODISCARD wk_error *wk_catalog_collect(wk_catalog *catalog, const char *name, wk_models *out);
void wk_models_fini(wk_models *models);

/* Under the lock, calls visit for the records of this name or, if it is NULL, for all, in order,
 * until it returns true. Returns whether it did. */
typedef bool wk_record_visitor(wk_record *record, void *context);
bool wk_catalog_visit(wk_catalog *catalog, const char *name, wk_record_visitor *visit,
                      void *context);

/* Under the lock. NULL if there is none. */
wk_record *wk_catalog_find(const wk_catalog *catalog, const char *name, const char *name_space);

/* Under the lock. */
bool wk_record_serves(const wk_record *record);

/* Under the lock. Whether it counts among the models of its name in all namespaces. One that has
 * failed does, so that another does not answer in its place. One whose first load is still running
 * does not, so that the other goes on serving until then. */
bool wk_record_holds_its_name(const wk_record *record);

/* For the holder of the lease: the record, which is made if need be. NULL without memory. */
wk_record *wk_catalog_hold(wk_catalog *catalog, const char *name, const char *name_space);

/* The same for one that is wanted, in any namespace if that is NULL. NULL if there is none. With a
 * NULL name too, it is any model: an ensemble, if there is one. */
wk_record *wk_catalog_hold_wanted(wk_catalog *catalog, const char *name, const char *name_space);
void wk_catalog_let_go(wk_catalog *catalog, wk_record *record);

/* Under the write lock: frees the record if it has nothing left to say. */
void wk_catalog_tidy(wk_catalog *catalog, wk_record *record);
