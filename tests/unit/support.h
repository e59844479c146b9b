/* support.h: what every unit test includes: cmocka, checks on errors, scratch files, and a way to
 * fail allocations. */
#pragma once

#include "base/error.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#undef stop /* a macro of cmocka 2 alone, with a name that tests want */

/* Both take the error. */
#define assert_ok(err) check_ok(err, __FILE__, __LINE__)
#define assert_error(err, code, part) check_error(err, code, part, __FILE__, __LINE__)

void check_ok(wk_error *err, const char *file, int line);
void check_error(wk_error *err, wk_code code, const char *part, const char *file, int line);

/* Makes this thread's allocation number `index`, counted from 0, fail in statically linked code. */
void fail_allocation(size_t index);

/* Ends fail_allocation, and says whether that allocation was reached. */
bool allocation_failed(void);

/* How many allocations statically linked code has made, on all threads. */
size_t allocation_count(void);

/* Under ASan a pool allocates every block anew. */
#if defined(__SANITIZE_ADDRESS__)
#define POOLS_RECYCLE false
#else
#define POOLS_RECYCLE true
#endif

/* A folder that is removed when the test program ends. */
const char *scratch_folder(void);

/* Writes text to a path under scratch_folder(), making the folders on the way. */
void scratch_write(const char *path, const char *text);
