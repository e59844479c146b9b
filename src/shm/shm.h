/* shm.h: the regions of system shared memory that clients have registered. Thread: any. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

typedef struct wk_shm wk_shm;

/* Without allows_clients, registering is refused; the rest works, on no regions. */
WK_NODISCARD wk_error *wk_shm_new(bool allows_clients, wk_shm **out);

/* No region is in use. Accepts NULL. */
void wk_shm_free(wk_shm *shm);

/* key names an object for shm_open. */
WK_NODISCARD wk_error *wk_shm_register(wk_shm *shm, wk_str name, wk_str key, uint64_t offset,
                                       uint64_t byte_size);

/* An empty name means all. A region that is in use stays mapped until its last request ends. */
void wk_shm_unregister(wk_shm *shm, wk_str name);

/* Adds the JSON array of the status route; an empty name means all. */
WK_NODISCARD wk_error *wk_shm_status(wk_shm *shm, wk_str name, wk_buf *out);

/* For the program, once, before it serves: a client that shrinks an object then fails its own
 * requests, where it would have ended the process with SIGBUS. */
void wk_shm_catch_faults(void);
