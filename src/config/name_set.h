/* name_set.h: numbers the distinct names of a list, so that checks on it take linear time. */
#pragma once

#include "base/arena.h"

#define WK_NAME_ABSENT SIZE_MAX

typedef struct {
    const char **names; /* borrowed, in the order of their first adding */
    size_t count;
    size_t *slots; /* a name's number plus 1, or 0 */
    size_t slot_count;
} wk_name_set;

/* Room for capacity names, in arena. False without memory. */
WK_NODISCARD bool wk_name_set_init(wk_name_set *set, wk_arena *arena, size_t capacity);

/* False if the name was there already. */
bool wk_name_set_add(wk_name_set *set, const char *name);

/* The name's index in set->names, or WK_NAME_ABSENT. */
size_t wk_name_set_find(const wk_name_set *set, const char *name);
