/* server.h: the real library and front end, serving models/ until the process ends. It loads and
 * unloads nothing and takes no shared memory, so that no input reaches beyond the process. */
#pragma once

#include "frontend/frontend.h"

/* Both start it on the first call. */
TRITONSERVER_Server *fuzz_server(void);
wk_frontend *fuzz_frontend(void);

/* For fuzz_port: waits until each request that the front end submitted has been released. */
bool fuzz_await_models(void);
