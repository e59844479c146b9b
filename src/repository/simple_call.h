/* simple_call.h: one inference from start to end, on the caller's thread where the model allows. */
#pragma once

#include "repository/server.h"

/* WHELK_Infer. */
WK_NODISCARD wk_error *wk_simple_call(wk_server *server, const char *model_name, int64_t version,
                                      const WHELK_Input *inputs, size_t input_count,
                                      WHELK_Output *outputs, size_t output_count);
