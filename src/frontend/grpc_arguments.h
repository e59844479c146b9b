/* grpc_arguments.h: reads the message of a gRPC method other than inference. Thread: any. */
#pragma once

#include "frontend/operations.h"

/* Fills the zeroed *arguments, which borrows from message and arena. */
WK_NODISCARD wk_error *wk_grpc_read_arguments(wk_operation operation, wk_str message,
                                              wk_arena *arena, wk_arguments *arguments);
