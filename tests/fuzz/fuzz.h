/* fuzz.h: what every fuzz target includes. A target is one function, which libFuzzer calls in
 * `make fuzz` and replay.c calls in the tests. It aborts when a property does not hold. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline wk_str fuzz_input(const uint8_t *data, size_t size)
{
    return (wk_str){size ? (const char *)data : "", size};
}

/* ---- Checks ---- */

#define FUZZ_CHECK(condition) ((condition) ? (void)0 : fuzz_fail("%s", #condition))
#define fuzz_fail(...) fuzz_fail_at(__FILE__, __LINE__, __VA_ARGS__)
#define fuzz_same(a, b) fuzz_same_at(__FILE__, __LINE__, a, b)
#define fuzz_must(err) fuzz_must_at(__FILE__, __LINE__, err) /* takes it */

_Noreturn void fuzz_fail_at(const char *file, int line, const char *format, ...) WK_PRINTF(3, 4);
void fuzz_same_at(const char *file, int line, wk_str a, wk_str b);
void fuzz_must_at(const char *file, int line, wk_error *err);

/* Takes err, and says whether it is NULL. A refusal must give a reason, and a few kilobytes must
 * not use up the memory. */
bool fuzz_accepts(wk_error *err);

/* ---- Taking an input apart ---- */

/* The first byte, or 0. */
unsigned fuzz_take_byte(wk_str *input);

/* Up to the next "@@@@", or all that is left. */
wk_str fuzz_take_part(wk_str *input);

/* The caller frees it. It has no byte to spare, so that a sanitizer sees a read past its end. */
char *fuzz_copy(wk_str bytes);

/* ---- Input that comes in pieces ---- */

typedef struct {
    size_t first; /* the size of the first piece */
    size_t later; /* and of each that follows */
} fuzz_split;

#define FUZZ_WHOLE ((fuzz_split){SIZE_MAX, SIZE_MAX})

/* Way number `index` to split this input; false after the last. There is one, which depends on the
 * input, unless fuzz_every_split is set. */
bool fuzz_split_at(wk_str input, size_t index, fuzz_split *out);

/* Takes the next piece off the front. */
wk_str fuzz_take_piece(wk_str *input, fuzz_split *split);

/* ---- Set by replay.c ---- */

extern bool fuzz_every_split; /* in two at each byte, and into single bytes */
extern bool fuzz_shows;

/* If fuzz_shows, prints what a target made of its input, as a line in hexadecimal. */
void fuzz_show(wk_str result);
