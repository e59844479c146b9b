/* gather.h: fills an agenda with the models that were asked for, and with those that they need. */
#pragma once

#include "repository/agenda.h"

/* Copies the location. */
WK_NODISCARD wk_error *wk_gather_location(wk_agenda *agenda, const wk_location *location,
                                          wk_order order);

/* Adds the model of this name from each namespace. WK_NOT_FOUND if there is none. */
WK_NODISCARD wk_error *wk_gather_named(wk_agenda *agenda, const char *name, wk_order order);

/* Adds the members of the agenda's ensembles, and theirs. */
WK_NODISCARD wk_error *wk_gather_members(wk_agenda *agenda, bool is_at_start);
