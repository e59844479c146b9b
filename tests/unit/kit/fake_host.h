/* fake_host.h: a server that is only a table of requests, for faults that no client can cause.
 * A request has one input, "x", and at most one output. Nothing here allocates but errors. */
#pragma once

#include "base/str.h"
#include "kit/host.h"

#define FAKE_MAX_BYTES 4096

struct TRITONBACKEND_Input {
    TRITONSERVER_DataType type;
    int64_t shape[2];
    wk_str buffers[3]; /* up to the first that is NULL */
    TRITONSERVER_MemoryType memory;
};

struct TRITONBACKEND_Request {
    /* Set by the test */
    TRITONBACKEND_Input input;
    bool cancelled;
    bool wants_nothing;
    bool refuses_response;
    bool refuses_buffer;
    size_t output_offset;

    /* What became of it */
    _Alignas(8) char output[FAKE_MAX_BYTES];
    size_t output_size;
    int64_t output_rows;
    char error[256];
    int open_responses;
    int reports;
    int sends;
    int releases;
};

struct TRITONBACKEND_ModelInstance {
    uint64_t executions;
    uint64_t rows;
};
