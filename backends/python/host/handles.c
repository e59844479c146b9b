/* handles.c: an id is a slot's index, and above it the number of that slot's use. */
#include "python/host/handles.h"

#define FIRST_CAPACITY 16
#define USE_MASK 0x7FFFFFFFU /* so an id fits a JSON integer */

struct wk_py_slot {
    void *object;
    uint32_t use;
    uint32_t next_free;
};

void wk_py_handles_fini(wk_py_handles *handles)
{
    free(handles->slots);
    *handles = (wk_py_handles){0};
}

static bool add_slot(wk_py_handles *handles)
{
    if (handles->count == handles->capacity) {
        uint32_t capacity = handles->capacity ? 2 * handles->capacity : FIRST_CAPACITY;
        wk_py_slot *slots = capacity ? reallocarray(handles->slots, capacity, sizeof *slots) : NULL;
        if (!slots)
            return false;
        handles->slots = slots;
        handles->capacity = capacity;
    }
    handles->slots[handles->count] = (wk_py_slot){0};
    handles->first_free = ++handles->count;
    return true;
}

uint64_t wk_py_handles_add(wk_py_handles *handles, void *object)
{
    if (!handles->first_free && !add_slot(handles))
        return 0;
    uint32_t index = handles->first_free - 1;
    wk_py_slot *slot = &handles->slots[index];
    handles->first_free = slot->next_free;
    slot->object = object;
    slot->use = slot->use % USE_MASK + 1;
    return (uint64_t)slot->use << 32 | index;
}

void *wk_py_handles_find(const wk_py_handles *handles, uint64_t id)
{
    uint32_t index = (uint32_t)id;
    bool is_current = index < handles->count && handles->slots[index].use == id >> 32;
    return is_current ? handles->slots[index].object : NULL;
}

void *wk_py_handles_remove(wk_py_handles *handles, uint64_t id)
{
    void *object = wk_py_handles_find(handles, id);
    if (object) {
        wk_py_slot *slot = &handles->slots[(uint32_t)id];
        slot->object = NULL;
        slot->next_free = handles->first_free;
        handles->first_free = (uint32_t)id + 1;
    }
    return object;
}

void *wk_py_handles_at(const wk_py_handles *handles, uint32_t index)
{
    return handles->slots[index].object;
}
