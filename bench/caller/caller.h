/* caller.h: the ways to call add_sub in process. Each failure ends the program. */
#pragma once

#include <stdint.h>

#define WIDTH 16

/* INPUT0 and INPUT1, and then OUTPUT0 and OUTPUT1. */
extern int32_t tensors[4][WIDTH];
extern const char *const names[4];
extern const int64_t shape[2];

/* Each sets up from its arguments, and returns the function that makes one call. */
typedef void call_once(void);
call_once *through_tritons_api(const char *repository, const char *backends);
call_once *through_whelk_infer(const char *repository, const char *backends);
call_once *through_the_engine(const char *model_file, const char *library);

_Noreturn void fail(const char *message);
