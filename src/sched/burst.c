/* burst.c: see burst.h. */
#include "sched/burst.h"

#include <stddef.h>

static _Thread_local bool is_open;
static _Thread_local void (*put_off)(void);

void wk_burst_begin(void)
{
    is_open = true;
}

void wk_burst_end(void)
{
    void (*work)(void) = put_off;
    is_open = false;
    put_off = NULL;
    if (work)
        work();
}

bool wk_burst_put_off(void (*work)(void))
{
    if (!is_open || (put_off && put_off != work))
        return false;
    put_off = work;
    return true;
}
