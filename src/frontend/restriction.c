#include "frontend/restriction.h"

/* PLACEHOLDER */
#pragma GCC diagnostic ignored "-Wunused-parameter"
wk_error *wk_restrictions_add(wk_restrictions **restrictions, const char *text)
{
    return wk_errorf(WK_UNSUPPORTED, "not built");
}
void wk_restrictions_free(wk_restrictions *restrictions)
{
}
