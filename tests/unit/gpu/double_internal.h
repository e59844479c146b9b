/* double_internal.h: what the double's devices share with its memory. */
#pragma once

#include "double.h"

#include <stdbool.h>

#define MAX_DEVICES 8

enum {
    SUCCESS = WK_CUDA_SUCCESS,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = WK_CUDA_ERROR_OUT_OF_MEMORY,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    INVALID_CONTEXT = 201,
    INVALID_HANDLE = 400,
    NOT_SUPPORTED = 801,
};

/* The GPU of the thread's context, or -1. */
int current_device(void);
bool is_integrated(void);
size_t device_bytes(void);
size_t used_bytes(int device);
