/* volume.c: not a backend but a custom batching strategy. A batch may hold 16 bytes of INPUT0.
 * The request "bad" makes it fail, and a model named "unfit" its initialization. */
#include <stdlib.h>
#include <string.h>

#include "triton/core/tritonbackend.h"

struct TRITONBACKEND_Batcher {
    uint64_t max_bytes;
};

TRITONSERVER_Error *TRITONBACKEND_ModelBatcherInitialize(TRITONBACKEND_Batcher **batcher,
                                                         TRITONBACKEND_Model *model)
{
    const char *name;
    TRITONSERVER_Error *err = TRITONBACKEND_ModelName(model, &name);
    if (err || strcmp(name, "unfit") == 0)
        return err ? err : TRITONSERVER_ErrorNew(TRITONSERVER_ERROR_INVALID_ARG, "no volume");
    *batcher = malloc(sizeof **batcher);
    (*batcher)->max_bytes = 16;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelBatcherFinalize(TRITONBACKEND_Batcher *batcher)
{
    free(batcher);
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelBatchInitialize(const TRITONBACKEND_Batcher *batcher,
                                                       void **userp)
{
    uint64_t *room = *userp = malloc(sizeof *room);
    *room = batcher->max_bytes;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelBatchIncludeRequest(TRITONBACKEND_Request *request,
                                                           void *userp, bool *should_include)
{
    const char *id;
    TRITONBACKEND_Input *input;
    uint64_t size, *room = userp;
    TRITONSERVER_Error *err = TRITONBACKEND_RequestId(request, &id);
    if (!err)
        err = TRITONBACKEND_RequestInput(request, strcmp(id, "bad") ? "INPUT0" : "NONE", &input);
    if (!err)
        err = TRITONBACKEND_InputProperties(input, NULL, NULL, NULL, NULL, &size, NULL);
    if (err)
        return err;
    *should_include = size <= *room;
    *room -= *should_include ? size : 0;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelBatchFinalize(void *userp)
{
    free(userp);
    return NULL;
}
