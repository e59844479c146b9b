/* scripted_server.h: stands in for the library's request functions, so that a test decides what
 * happens to a request, in which order and on which thread. It holds one request at a time. */
#pragma once

#include "base/str.h"
#include "whelk/whelk.h"

/* A response with one output named "y", of rank 1. The test owns it. */
typedef struct {
    TRITONSERVER_DataType type;
    int64_t length;
    wk_str data;
} scripted_response;

typedef struct {
    WHELK_ModelInfo model;
    bool refuses; /* makes TRITONSERVER_ServerInferAsync fail */
    const void *input_data;
    size_t live_sequences;
    unsigned cancels;
    unsigned requests_deleted;
    unsigned responses_deleted;
} scripted_server;

extern scripted_server script;

/* Each runs the callback of the submitted request on the calling thread. */
void script_respond(scripted_response *response, bool final);
void script_release(void);
