/* body.h: memory for request bodies and outputs. Thread: any; a body has one user at a time.
 *
 * A small body is a recycled block. A large one is a mapping whose pages are touched only as they
 * are written, so announcing a size costs nothing; freed mappings are kept for reuse, up to
 * WK_BODY_POOL_BYTES. A body is aligned to WK_BODY_ALIGNMENT, is not zeroed, and is followed by
 * WK_BODY_PADDING bytes that may be read. */
#pragma once

#include "base/error.h"

#define WK_BODY_ALIGNMENT ((size_t)64)
#define WK_BODY_PADDING ((size_t)64)
#define WK_BODY_LARGEST_BLOCK ((size_t)32 << 10) /* of a small body, which is never charged */
#define WK_BODY_POOL_BYTES ((size_t)64 << 20)

/* NULL without memory. */
void *wk_body_new(size_t size);

/* Accepts NULL. */
void wk_body_free(void *body);

/* At least the size that was asked for. */
size_t wk_body_capacity(const void *body);

/* As realloc, keeping the first `used` bytes and the charge; body may be NULL. Capacity at least
 * doubles. On failure it returns NULL and body stays. */
WK_NODISCARD void *wk_body_grow(void *body, size_t used, size_t size);

/* Says that a peer has now filled the first `used` bytes. They count against the budget that all
 * large bodies share, until the body is freed. Past it the error is WK_UNAVAILABLE and names the
 * budget. Outputs need no charge. */
WK_NODISCARD wk_error *wk_body_charge(void *body, size_t used);

/* Counts size bytes of other memory that a peer makes the server hold, with the same error. After
 * success, wk_body_refund must follow. */
WK_NODISCARD wk_error *wk_body_charge_other(size_t size);
void wk_body_refund(size_t size);

/* Charges or refunds so that *charged becomes due. After an error it is as it was. */
WK_NODISCARD wk_error *wk_body_recharge(size_t *charged, size_t due);

/* The budget is for the whole process, and starts without a limit. */
void wk_body_set_budget(size_t bytes);

/* Gives the kept mappings back to the system. */
void wk_body_trim(void);
