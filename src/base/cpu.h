/* cpu.h: how many threads this process can keep running. */
#pragma once

#include "base/defs.h"

/* The smaller of the affinity mask and the cgroup quota; at least 1. Reads files on each call. */
unsigned wk_cpu_budget(void);

/* The tightest CPU quota, rounded up, on the groups that membership (the text of
 * /proc/self/cgroup) names under root, and on their ancestors. 0 if there is none. */
unsigned wk_cpu_quota(const char *root, const char *membership);
