/* catalog.h: the models that a server knows, and the state of each version. Thread: any. */
#pragma once

#include "model/model.h"

typedef enum {
    WK_STATE_LOADING,
    WK_STATE_READY,
    WK_STATE_FAILED,     /* a version did not load, or the model has none */
    WK_STATE_UNREADABLE, /* its folder or its config is at fault */
} wk_state;

typedef struct {
    char *name;
    int64_t version;
    wk_state state;
    wk_model *model;  /* a reference, when ready */
    wk_error *reason; /* when failed */
} wk_entry;

typedef struct {
    pthread_rwlock_t lock;
    wk_entry *entries; /* lock; sorted by name, then version */
    size_t count;      /* lock */
    size_t capacity;   /* lock */
} wk_catalog;

/* References to models, sorted by name, then version. */
typedef struct {
    wk_model **items;
    size_t count;
} wk_models;

void wk_catalog_init(wk_catalog *catalog);
void wk_catalog_fini(wk_catalog *catalog);

/* Forgets every model, and drops its reference. */
void wk_catalog_clear(wk_catalog *catalog);

/* Adds an entry that is loading. */
WK_NODISCARD wk_error *wk_catalog_add(wk_catalog *catalog, const char *name, int64_t version);

/* Ends the load of an entry. Takes the reference to model, or else the failure. */
void wk_catalog_settle(wk_catalog *catalog, const char *name, int64_t version, wk_state state,
                       wk_model *model, wk_error *failure);

/* A new reference to a version that is ready. */
WK_NODISCARD wk_error *wk_catalog_acquire(wk_catalog *catalog, const char *name, int64_t version,
                                          wk_model **out);

/* The versions that are ready, of the model or, if name is NULL, of all. */
WK_NODISCARD wk_error *wk_catalog_collect(wk_catalog *catalog, const char *name, wk_models *out);
void wk_models_fini(wk_models *models);

/* Calls visit for each entry in order, under the lock. */
void wk_catalog_each(wk_catalog *catalog, void (*visit)(const wk_entry *entry, void *context),
                     void *context);
