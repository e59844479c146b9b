/* upload.h: what a load may bring with it to a server that takes no uploads. Thread: any. */
#pragma once

#include "frontend/arguments.h"
#include "whelk/whelk.h"

/* Refuses files. It also refuses a config that names a library, an interpreter or any other file
 * outside the model's folder, unless the config that is loaded already does. */
WK_NODISCARD wk_error *wk_upload_refuse(TRITONSERVER_Server *server, const char *model,
                                        const wk_arguments *arguments, wk_arena *arena);
