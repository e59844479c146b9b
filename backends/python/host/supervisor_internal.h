/* supervisor_internal.h: what supervisor.c and supervisor_loans.c share. */
#pragma once

#include "python/host/supervisor.h"

struct wk_py_supervisor {
    const wk_py_program *program;
    TRITONBACKEND_ModelInstance *instance;
    pthread_t keeper;
    uint64_t pause_ns;        /* the keeper's */
    wk_py_crew *crew;         /* may be NULL */
    wk_list crew_link;        /* the crew's lock */
    wk_py_supervisor *lender; /* the borrower's; whose worker it has */
    wk_py_desk *host;         /* the borrower's; that worker's desk if it is a stand-in, or NULL */
    wk_list turn;             /* the lender's lock */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    wk_py_worker *worker;   /* lock; NULL while there is none to lend */
    wk_py_worker *starting; /* lock */
    unsigned loans;         /* lock; of the line or the probe, with those that wait their turn */
    wk_list turns;          /* lock; the first has the line */
    uint64_t overdue_ns;    /* lock; when borrowers stop waiting for the restart */
    wk_error *cause;        /* lock; why there is no worker */
    bool cannot_start;      /* lock; the cause is a failed restart */
    bool is_stopping;       /* lock */
};
