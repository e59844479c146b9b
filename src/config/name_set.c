/* name_set.c: see name_set.h. Open addressing, never more than half full. */
#include "config/name_set.h"

bool wk_name_set_init(wk_name_set *set, wk_arena *arena, size_t capacity)
{
    *set = (wk_name_set){.names = wk_arena_array(arena, capacity, sizeof *set->names),
                         .slot_count = 2 * capacity + 1};
    set->slots = set->names ? wk_arena_array(arena, set->slot_count, sizeof *set->slots) : NULL;
    return set->slots != NULL;
}

static size_t *slot_for(const wk_name_set *set, const char *name)
{
    size_t at = wk_str_hash(wk_str_of(name)) % set->slot_count;
    while (set->slots[at] && strcmp(set->names[set->slots[at] - 1], name) != 0)
        at = (at + 1) % set->slot_count;
    return &set->slots[at];
}

bool wk_name_set_add(wk_name_set *set, const char *name)
{
    size_t *slot = slot_for(set, name);
    if (*slot)
        return false;
    set->names[set->count] = name;
    *slot = ++set->count;
    return true;
}

size_t wk_name_set_find(const wk_name_set *set, const char *name)
{
    size_t slot = *slot_for(set, name);
    return slot ? slot - 1 : WK_NAME_ABSENT;
}
