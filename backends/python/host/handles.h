/* handles.h: numbers by which a worker names the server's objects. A stale or made-up number finds
 * nothing, and none is 0. A zeroed table is ready. Not thread-safe. */
#pragma once

#include "base/defs.h"

typedef struct wk_py_slot wk_py_slot;

typedef struct {
    wk_py_slot *slots;
    uint32_t count;
    uint32_t capacity;
    uint32_t first_free; /* an index plus 1 */
} wk_py_handles;

/* Frees none of the objects. */
void wk_py_handles_fini(wk_py_handles *handles);

/* 0 without memory. */
uint64_t wk_py_handles_add(wk_py_handles *handles, void *object);

/* Both return the object, or NULL. */
void *wk_py_handles_find(const wk_py_handles *handles, uint64_t id);
void *wk_py_handles_remove(wk_py_handles *handles, uint64_t id);

/* The object at an index below `count`, or NULL. */
void *wk_py_handles_at(const wk_py_handles *handles, uint32_t index);
