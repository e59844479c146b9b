/* problems.c: see problems.h. */
#include "base/problems.h"

static _Thread_local wk_collector *current;

void wk_problems_collect(wk_collector *collector)
{
    current = collector;
}

bool wk_problems_are_collected(void)
{
    return current != NULL;
}

wk_error *wk_problem(wk_error *err)
{
    if (!err || !current || err == wk_error_no_memory())
        return err;
    current->take(current, err);
    return NULL;
}
