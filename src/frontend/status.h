/* status.h: each protocol's code for an error. */
#pragma once

#include "bridge/library.h"

int wk_code_http_status(wk_code code);
int wk_code_grpc_status(wk_code code);
