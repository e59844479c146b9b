#include "sequence/sequencer.h"

/* PLACEHOLDER */
#pragma GCC diagnostic ignored "-Wunused-parameter"
wk_error *wk_sequencer_new(wk_model *model, wk_scheduler **out)
{
    *out = NULL;
    return wk_errorf(WK_UNSUPPORTED, "not built");
}
