/* caller.h: the ways to call add_sub in process. Each failure ends the program. */
#pragma once

#include <stdalign.h>
#include <stdint.h>

#define WIDTH 16

extern const char *const names[4];
extern const int64_t shape[2];

/* What one thread calls with. No two share a cache line, or the pair that is fetched with it. */
typedef struct {
    alignas(128) int32_t tensors[4][WIDTH]; /* INPUT0 and INPUT1, and then OUTPUT0 and OUTPUT1 */
    alignas(16) char state[1024];           /* the way's own */
} caller;

typedef struct {
    const char *name;
    /* Once: with a repository and a folder of backends, or a model's file and the engine's. */
    void (*start)(const char *models, const char *code);
    void (*prepare)(caller *self);
    void (*call)(caller *self);
} way;

extern const way through_tritons_api, through_whelk_infer, through_turns;
extern const way through_one_session, through_own_sessions;

/* Where counting/preload.c has callgrind write its counts. Not for the bare engine. */
void mark_end_of_lot(void);

_Noreturn void fail(const char *message);
