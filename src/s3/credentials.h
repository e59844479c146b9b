/* credentials.h: looks for credentials where Triton and AWS's SDKs do, in their order. It never
 * asks an instance's metadata service, and runs no program. */
#pragma once

#include "s3/issuers.h"

/* *out, which is zeroed, stays anonymous if there are none. */
WK_NODISCARD wk_error *wk_credentials_find(const wk_asker *asker, wk_keys *out);
