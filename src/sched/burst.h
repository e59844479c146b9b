/* burst.h: a stretch in which a thread only sends responses; see WHELK_BurstBegin. Every function
 * concerns the calling thread alone. */
#pragma once

#include <stdbool.h>

void wk_burst_begin(void);
void wk_burst_end(void);
bool wk_burst_put_off(void (*work)(void));
