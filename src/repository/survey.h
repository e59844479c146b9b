/* survey.h: what a remote repository held when it was last listed. It lets the index and the probes
 * answer without the store, and keeps an outage from looking like an empty repository.
 * Thread: any. */
#pragma once

#include "repository/remote.h"

#include <stdatomic.h>

/* An entry at the top of the repository. */
typedef struct {
    const char *name;
    bool is_folder;
    bool holds_model;
    uint64_t stamp;
    uint64_t seen_ns;
    size_t version_count;
    struct {
        int64_t number;
        uint64_t bytes;
    } versions[];
} wk_sighting;

typedef struct wk_survey {
    wk_list link; /* its owner's */
    wk_remote remote;
    atomic_bool is_closing;

    pthread_mutex_t lock; /* guards all that follows */
    pthread_cond_t refreshed;
    wk_sighting **items; /* sorted by name */
    size_t count;
    bool has_existed;
    uint64_t rest_until_ns; /* of a large or failing repository, between two glances' listings */
    bool has_failed;
    pthread_t thread; /* lists for a glance */
    bool has_thread;
    uint64_t began_ns; /* 0 unless that is at work */
    char *folder;      /* on this, or NULL for all */
} wk_survey;

WK_NODISCARD wk_error *wk_survey_new(const char *path, wk_patience patience, wk_survey **out);

/* None of its downloads may be left. */
void wk_survey_free(wk_survey *survey);

/* Under the survey's lock. is_confirmed is false if the listing has just failed. */
typedef wk_error *wk_sighting_visitor(const wk_sighting *sighting, bool is_confirmed,
                                      void *context);

/* Both visit one folder or, if that is NULL, all entries. The first lists them now, and if that
 * fails visits what was known before it returns the error; visit may be NULL. The second leaves
 * the listing to a thread, and waits for that a second at most. It does not wait for a folder that
 * it knows, nor for a store that has been failing. */
WK_NODISCARD wk_error *wk_survey_look(wk_survey *survey, const char *folder,
                                      wk_sighting_visitor *visit, void *context);
WK_NODISCARD wk_error *wk_survey_glance(wk_survey *survey, const char *folder,
                                        wk_sighting_visitor *visit, void *context);

/* Whether the latest listing that succeeded had the folder. remote is a survey's. */
bool wk_survey_knows(wk_remote *remote, const char *folder);

/* The size of that version of the folder, or if it is negative of the smallest. UINT64_MAX if none
 * is known. remote is a survey's. */
uint64_t wk_survey_least_bytes(wk_remote *remote, const char *folder, int64_t version);
