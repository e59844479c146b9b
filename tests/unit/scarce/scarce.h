/* scarce.h: a library that a test preloads into the real server, to fail its allocations and to
 * list those that are live. The two share a `board`, in the file that WHELK_TEST_SCARCE names;
 * tests/e2e/harness/scarce.py has the same layout. */
#pragma once

#include "base/defs.h"

#define STACK_DEPTH 16
#define LEDGER_SLOTS ((size_t)1 << 16)

typedef struct {
    uint64_t hidden; /* the address inverted, so that LeakSanitizer sees no pointer; 0 if free */
    uint64_t size;
    uint64_t caller;
    uint64_t trial;
} ledger_entry;

typedef struct {
    /* The test sets these, and `is_armed` last. */
    _Atomic uint64_t is_armed;
    uint64_t trial; /* labels the blocks that are allocated from now on */
    uint64_t skip;  /* so many allocations succeed first */
    uint64_t depth; /* if not 0, so do those whose innermost `depth` callers have failed before */
    uint64_t persists; /* after the first failure, every allocation fails */

    /* The test clears these. */
    uint64_t count;
    uint64_t failures;
    uint64_t failed_at;
    uint64_t failed_stack[STACK_DEPTH];

    uint64_t live;
    ledger_entry ledger[LEDGER_SLOTS];
} board;

/* callers.c. Thread: any. */

/* Where whelk, or a library that it links, asked for what the code at `address` now allocates. 0 if
 * that is for an engine or the loader. */
uintptr_t caller_of_ours(void *address);

/* Fills `stack` with return addresses from outside this library, and then with zeros. */
void callers_list(uint64_t stack[STACK_DEPTH], size_t depth);

void callers_forget_libraries(void);

/* ledger.c. The caller holds the lock. */

void ledger_add(board *shared, ledger_entry entry);

/* The entry's `hidden` is 0 if the block was not listed. */
ledger_entry ledger_take(board *shared, uint64_t hidden);
