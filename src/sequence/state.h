/* state.h: the tensors that the server keeps for one sequence, from each request to its next.
 * They belong to the request that runs, and between requests to the scheduler. What a request was
 * given as an input stays valid until its release, whatever the backend does to the state. */
#pragma once

#include "model/request.h"
#include "sequence/initial_state.h"

typedef struct wk_states wk_states;
typedef struct TRITONBACKEND_State wk_state;

/* Each has its first value. Borrows forms. NULL without memory. */
wk_states *wk_states_new(const wk_state_forms *forms);

/* Accepts NULL. */
void wk_states_free(wk_states *states);

/* Gives the request the states, and their latest values as its own inputs, but for those that it
 * has as such already. The previous request has been released. */
WK_NODISCARD wk_error *wk_states_lend(wk_states *states, wk_request *request);

/* The three steps of giving a state a new value, as in TRITONBACKEND_StateNew, StateBuffer and
 * StateUpdate. */
WK_NODISCARD wk_error *wk_state_begin(wk_request *request, const char *output_name, wk_type type,
                                      const int64_t *dims, uint32_t rank, wk_state **out);
WK_NODISCARD wk_error *wk_state_buffer(wk_state *state, size_t size, void **out);
WK_NODISCARD wk_error *wk_state_update(wk_state *state);

/* Of the buffer that wk_state_buffer last gave. Borrowed. */
wk_memory *wk_state_memory(wk_state *state);
