/* outbox.h: bytes that wait to be written, some copied and some borrowed. Not thread-safe.
 * A zeroed outbox is ready, and an empty one holds no memory. */
#pragma once

#include "base/defs.h"

#include <sys/uio.h>

typedef struct wk_outbox_piece wk_outbox_piece;

typedef struct {
    wk_outbox_piece *first;
    wk_outbox_piece *last;
    char *free;  /* in the last piece's page */
    size_t room; /* from there on */
    size_t size;
} wk_outbox;

/* Both return false without memory. Borrowed bytes must stay until they are dropped. */
WK_NODISCARD bool wk_outbox_copy(wk_outbox *outbox, const void *bytes, size_t size);
WK_NODISCARD bool wk_outbox_borrow(wk_outbox *outbox, const void *bytes, size_t size);

/* Describes the first pieces. Returns how many, and their bytes in *size. */
size_t wk_outbox_peek(const wk_outbox *outbox, struct iovec *pieces, size_t max, size_t *size);

/* Takes size bytes, at most outbox->size, off the front. */
void wk_outbox_drop(wk_outbox *outbox, size_t size);
