/* check.c: checking repositories without serving them. */
#include "api/api.h"

#include "check/check.h"

TRITONSERVER_Error *WHELK_CheckModels(TRITONSERVER_ServerOptions *options, bool load,
                                      void (*report)(const WHELK_CheckedModel *, void *),
                                      void *argument)
{
    return wk_error_out(wk_check_models(options, load, report, argument));
}
