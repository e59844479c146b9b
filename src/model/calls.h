/* calls.h: models that call the server. A thread may act for one, and its requests are then that
 * model's calls. The server keeps who waits for whom, so that a call which only its own end could
 * make room for fails. Thread: any. The lock comes before the catalog's. */
#pragma once

#include "base/list.h"
#include "model/types.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct {
    pthread_mutex_t lock;
    wk_list open; /* lock */

    /* Requests from outside, to models that call the server, that lack their final response. */
    atomic_size_t owed;
} wk_calls;

/* A request, from its submission until it is handed back; or a wait for a load or an unload. */
typedef struct wk_inner_call wk_inner_call;

void wk_calls_init(wk_calls *calls);
void wk_calls_fini(wk_calls *calls);

/* WHELK_ThreadActsFor. */
void wk_act_for(wk_model *model, wk_instance *instance);

/* The model of this server for which the thread acts, or NULL. It may have no reference left. */
const wk_model *wk_acting_model(const wk_server *server);

/* wk_request_submit, for a thread that acts for a model. If every instance that could run the
 * request waits for the caller, it waits a moment for that to change, and then fails. */
WK_NODISCARD wk_error *wk_inner_call_submit(wk_request *request, wk_trace **trace);

/* For a thread that acts for a model, and is about to wait for its turn to load or unload `name`,
 * which is borrowed until wk_inner_call_end. Fails likewise. */
WK_NODISCARD wk_error *wk_inner_call_for_load(const char *name, wk_inner_call **out);

void wk_inner_call_note_runner(wk_inner_call *call, const wk_instance *runner);
void wk_inner_call_end(wk_inner_call *call);
