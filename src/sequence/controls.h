/* controls.h: the inputs that tell a model where a request stands in its sequence.
 * Read once from the config, and from then on used by any thread. */
#pragma once

#include "sequence/table.h"

typedef struct {
    wk_port port;       /* its name is NULL if the model does not want this control */
    uint32_t values[2]; /* the bytes of false and of true */
} wk_control;

typedef struct {
    wk_control start;
    wk_control end;
    wk_control ready;
    wk_control id;
    uint32_t rank;
} wk_controls;

/* Borrows from the model's config. */
void wk_controls_init(wk_controls *controls, const wk_model *model);

bool wk_controls_have(const wk_controls *controls, const char *name);

/* Fails if the model's CORRID input cannot hold the request's id. */
WK_NODISCARD wk_error *wk_controls_check_id(const wk_controls *controls, const wk_request *request);

/* Adds them as the request's own inputs, but for those that it has as such already. */
WK_NODISCARD wk_error *wk_controls_add(const wk_controls *controls, wk_request *request);

/* Whether the server has added an input of this name. */
bool wk_request_has_own_input(const wk_request *request, const char *name);
