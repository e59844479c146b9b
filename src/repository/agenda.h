/* agenda.h: several loads and unloads, run side by side, each ensemble after its members. */
#pragma once

#include "repository/loader.h"

typedef enum {
    WK_TASK_LOAD,
    WK_TASK_UNLOAD,
    WK_TASK_KEEP, /* a member that is in no repository: it is only claimed */
} wk_task_kind;

typedef struct {
    wk_task_kind kind;
    wk_location location; /* its strings are borrowed until wk_agenda_fini */
    wk_order order;       /* borrows as long; the agenda sets its location */
    wk_origin *served;    /* a reference to what an ensemble was before, or NULL */
    bool is_current;      /* that was served in full */
    wk_config *preview;   /* the folder's config, read early to learn an ensemble's members */
    wk_verdict verdict;

    uint32_t *needs; /* the tasks that go first */
    uint32_t need_count;
    uint32_t need_capacity;
    bool has_begun;
    bool is_done;
} wk_task;

/* Zero it and set `server`. */
typedef struct {
    wk_server *server;
    wk_arena arena;
    wk_task *tasks;
    uint32_t count;
    uint32_t capacity;
    wk_claim *claims; /* for each task */
} wk_agenda;

/* Copies the task. Reads the config of a model that is to be loaded from its folder. */
WK_NODISCARD wk_error *wk_agenda_add(wk_agenda *agenda, wk_task task);
bool wk_agenda_has(const wk_agenda *agenda, const char *name);

/* The members of a task's ensemble, or NULL. */
const Inference__ModelEnsembling *wk_task_ensemble(const wk_task *task);

/* Waits until it has all the models to itself, and keeps them until all is done. */
WK_NODISCARD wk_error *wk_agenda_run(wk_agenda *agenda);

/* The other way: claims the models that nobody is at work on, and leaves out the rest. Then runs
 * those, and frees each as soon as it is done. */
WK_NODISCARD wk_error *wk_agenda_claim_free_part(wk_agenda *agenda);
void wk_agenda_run_claimed_part(wk_agenda *agenda);

void wk_agenda_fini(wk_agenda *agenda);
