/* grpc_tensor.h: the parameters of an input or an output in a ModelInferRequest. */
#pragma once

#include "shm/shm.h"

/* The caller sets name and is_output, and zeroes the rest. */
typedef struct {
    wk_str name;
    bool is_output;
    wk_shm_range shared;
    bool has_offset;
    bool has_size;
    uint64_t classes; /* 0 without classification */
} wk_grpc_tensor;

/* Reads the map in the field of this number, and skips unknown names. Borrows message. */
WK_NODISCARD wk_error *wk_grpc_tensor_read(wk_str message, uint32_t number, wk_grpc_tensor *tensor);
