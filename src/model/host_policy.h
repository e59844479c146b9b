/* host_policy.h: --host-policy, which ties the threads of some instances to cores and memory. */
#pragma once

#include "model/options.h"

#include <sched.h>

typedef struct {
    bool has_cores;
    cpu_set_t cores;
    bool has_node;
    unsigned numa_node;
} wk_host_policy;

/* Adds one setting, `cpu-cores` such as "0-3,8" or `numa-node`, to a zeroed policy. */
WK_NODISCARD wk_error *wk_host_policy_set(wk_host_policy *policy, const char *key,
                                          const char *value);

/* The policy of this name, which is empty if there is none, and its JSON form for backends. */
WK_NODISCARD wk_error *wk_host_policy_read(const wk_options *options, const char *name,
                                           wk_host_policy *policy, wk_document **json);

/* Applies it to the calling thread. */
WK_NODISCARD wk_error *wk_host_policy_apply(const wk_host_policy *policy);
