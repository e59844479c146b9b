/* subject.h: the models under a check, and how an ensemble finds its members among them. */
#pragma once

#include "check/inspect.h"
#include "repository/plan.h"

typedef struct {
    int64_t number;
    wk_config *config; /* as complete as the check could make it */
    bool has_tensors;  /* else they are wrong, or left to a backend that has not run */
} wk_checked_version;

typedef enum {
    WK_UNCHECKED,
    WK_CHECKING, /* it waits for its members */
    WK_CHECKED,
} wk_progress;

typedef struct {
    const wk_location *location;
    wk_download *download; /* a reference, for a remote model, until it has been examined */
    bool is_planned;
    wk_plan plan;
    bool has_plan;  /* with a config that has its name and defaults, valid or not */
    bool is_member; /* of any ensemble */
    wk_progress progress;
    wk_findings findings;
    wk_checked_version *versions; /* rising */
    size_t version_count;
} wk_subject;

typedef struct {
    wk_locations locations;
    wk_subject *items; /* by location */
} wk_subjects;

/* The model that a step of the ensemble runs, chosen as the catalog chooses. NULL with an error. */
WK_NODISCARD wk_error *wk_subjects_find(const wk_subjects *all, const wk_subject *ensemble,
                                        const Inference__ModelEnsembling__Step *step,
                                        wk_subject **out);

/* The error for a name that no model has. */
WK_NODISCARD wk_error *wk_subjects_unknown(const wk_subjects *all, const char *name);

typedef struct {
    const wk_subjects *all;
    const wk_subject *ensemble;
} wk_member_search;

/* A wk_member_finder, whose data is a wk_member_search. It gives what the check has made of the
 * member. */
WK_NODISCARD wk_error *wk_subjects_give_member(void *search,
                                               const Inference__ModelEnsembling__Step *step,
                                               const wk_config **out);

void wk_subjects_fini(wk_subjects *all);
