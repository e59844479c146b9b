/* mapping.h: part of a shared-memory object in this process's memory, which outlives a fault in it.
 * Thread: any.
 *
 * Touching a page that the object no longer has, or that the system has no room for, raises SIGBUS
 * on whichever thread did it, perhaps deep inside an engine. After wk_shm_catch_faults, the mapping
 * is then private zeros from that page on, and the thread goes on. So whoever has used a mapping
 * asks afterwards whether the bytes were real. */
#pragma once

#include "base/error.h"

typedef struct wk_mapping wk_mapping;

/* size is not 0, and offset need not be aligned. The caller gets one reference, and keeps file. */
WK_NODISCARD wk_error *wk_mapping_new(int file, uint64_t offset, size_t size, wk_mapping **out);

wk_mapping *wk_mapping_ref(wk_mapping *mapping);

/* Accepts NULL. */
void wk_mapping_unref(wk_mapping *mapping);

/* The byte at the offset that it was made with. */
char *wk_mapping_data(const wk_mapping *mapping);

/* Whether its first `size` bytes have always been the object's. */
bool wk_mapping_is_intact(const wk_mapping *mapping, size_t size);
