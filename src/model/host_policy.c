/* host_policy.c: see host_policy.h. */
#include "model/host_policy.h"

#include "model/document.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_NODES 1024
#define BIND_MEMORY 2 /* MPOL_BIND, which only libnuma's and the kernel's headers name */

static bool read_cores(wk_str list, cpu_set_t *cores)
{
    do {
        wk_str range = wk_str_cut(&list, ',');
        uint64_t first;
        if (wk_str_ends(range, WK_STR("-")) || !wk_str_to_u64(wk_str_cut(&range, '-'), &first))
            return false;
        uint64_t last = first;
        if ((range.len && !wk_str_to_u64(range, &last)) || last < first || last >= CPU_SETSIZE)
            return false;
        for (uint64_t core = first; core <= last; core++)
            CPU_SET(core, cores);
    } while (list.len);
    return true;
}

wk_error *wk_host_policy_set(wk_host_policy *policy, const char *key, const char *value)
{
    if (strcmp(key, "cpu-cores") == 0) {
        policy->has_cores = true;
        if (read_cores(wk_str_of(value), &policy->cores))
            return NULL;
        return wk_errorf(WK_INVALID_ARG,
                         "host policy setting 'cpu-cores': expected ranges such as 0-3,8-11, got "
                         "'%s'",
                         value);
    }
    if (strcmp(key, "numa-node") != 0)
        return wk_errorf(WK_UNSUPPORTED,
                         "Unsupported host policy setting '%s' is specified, supported settings "
                         "are 'numa-node', 'cpu-cores'",
                         key);
    uint64_t node;
    if (!wk_str_to_u64(wk_str_of(value), &node) || node >= MAX_NODES)
        return wk_errorf(WK_INVALID_ARG,
                         "host policy setting 'numa-node': expected 0 to %d, got '%s'",
                         MAX_NODES - 1, value);
    policy->has_node = true;
    policy->numa_node = (unsigned)node;
    return NULL;
}

wk_error *wk_host_policy_read(const wk_options *options, const char *name, wk_host_policy *policy,
                              wk_document **json)
{
    *policy = (wk_host_policy){0};
    wk_buf text = {0};
    wk_buf_add_char(&text, '{');
    wk_buf_add_json_string(&text, wk_str_of(name));
    wk_buf_add_text(&text, ":{");
    const char *separator = "";
    for (const wk_setting *at = NULL;
         (at = wk_options_next(options, WK_SETTING_HOST_POLICY, at));) {
        if (strcmp(at->group, name) != 0)
            continue;
        /* Key and value were checked when they were set, and need no escaping. */
        wk_error_free(wk_host_policy_set(policy, at->key, at->value));
        wk_buf_addf(&text, "%s\"%s\":\"%s\"", separator, at->key, at->value);
        separator = ",";
    }
    wk_buf_add_text(&text, "}}");
    return wk_document_new(&text, json);
}

wk_error *wk_host_policy_apply(const wk_host_policy *policy)
{
    if (policy->has_cores && sched_setaffinity(0, sizeof policy->cores, &policy->cores) != 0)
        return wk_errorf(WK_INTERNAL, "unable to set the host policy's cpu-cores: %s",
                         strerror(errno));
    if (!policy->has_node)
        return NULL;
    enum {
        WORD_BITS = 8 * sizeof(unsigned long)
    };
    unsigned long nodes[MAX_NODES / WORD_BITS] = {0};
    nodes[policy->numa_node / WORD_BITS] = 1UL << policy->numa_node % WORD_BITS;
    if (syscall(SYS_set_mempolicy, BIND_MEMORY, nodes, MAX_NODES + 1) != 0)
        return wk_errorf(WK_INTERNAL, "unable to set the host policy's numa-node %u: %s",
                         policy->numa_node, strerror(errno));
    return NULL;
}
