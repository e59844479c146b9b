/* body.h: memory for request bodies and outputs. Thread: any; a body has one user at a time.
 *
 * A small body is a recycled block, which costs no lock. A large one is a mapping (pages.h). A
 * body is aligned to WK_BODY_ALIGNMENT, is not zeroed, and is followed by WK_BODY_PADDING bytes
 * that may be read. */
#pragma once

#include "base/error.h"

#define WK_BODY_ALIGNMENT ((size_t)64)
#define WK_BODY_PADDING ((size_t)64)
#define WK_BODY_LARGEST_BLOCK ((size_t)32 << 10) /* of a small body */

/* NULL without memory. */
void *wk_body_new(size_t size);

/* Accepts NULL. */
void wk_body_free(void *body);

/* At least the size that was asked for. */
size_t wk_body_capacity(const void *body);

/* As realloc, keeping the first `used` bytes and the charge; body may be NULL. Capacity at least
 * doubles. On failure it returns NULL and body stays. */
WK_NODISCARD void *wk_body_grow(void *body, size_t used, size_t size);

/* The same for a body that a peer claims will come to `claimed` bytes. It gets all that room only
 * if the pool has it to spare, so a claim costs neither memory nor address space. */
WK_NODISCARD void *wk_body_grow_towards(void *body, size_t used, size_t size, size_t claimed);

/* Counts the first `used` bytes against the budget (budget.h), until the body is freed. */
void wk_body_count(void *body, size_t used);

/* The same for bytes that may still be refused, with the budget's error. */
WK_NODISCARD wk_error *wk_body_charge(void *body, size_t used);
