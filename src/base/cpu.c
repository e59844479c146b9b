/* cpu.c: reads both generations of cgroups. In a container the group's own folder is usually
 * mounted as the root, which the walk up through the ancestors reaches. */
#include "base/cpu.h"

#include "base/file.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>

#define MAX_CPUS 8192
#define MAX_FILE_BYTES ((size_t)65536)

static unsigned tighter(unsigned a, unsigned b)
{
    return a && b ? WK_MIN(a, b) : a + b;
}

/* Adds the file's first line and a space, or nothing if it cannot be read. */
static void add_setting(wk_buf *words, const char *folder, const char *name)
{
    char *path = wk_strf("%s/%s", folder, name);
    if (path)
        wk_error_free(wk_file_read(path, MAX_FILE_BYTES, words));
    if (words->len && words->ptr[words->len - 1] == '\n')
        words->ptr[words->len - 1] = ' ';
    free(path);
}

static unsigned quota_of_folder(const char *folder)
{
    wk_buf words = {0};
    add_setting(&words, folder, "cpu.max");
    add_setting(&words, folder, "cpu.cfs_quota_us");
    add_setting(&words, folder, "cpu.cfs_period_us");
    wk_str rest = wk_buf_str(&words);
    uint64_t quota_us = 0;
    uint64_t period_us = 0;
    bool limited = wk_str_to_u64(wk_str_cut(&rest, ' '), &quota_us) &&
                   wk_str_to_u64(wk_str_cut(&rest, ' '), &period_us) && period_us > 0;
    wk_buf_fini(&words);
    return limited ? (unsigned)WK_MIN((quota_us + period_us - 1) / period_us, MAX_CPUS) : 0;
}

static unsigned quota_of_group(const char *root, wk_str controllers, wk_str group)
{
    unsigned quota = 0;
    for (size_t end = 0; end <= group.len; end++) {
        if (end < group.len && group.ptr[end] != '/')
            continue;
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%s/%.*s%.*s", root, (int)controllers.len, controllers.ptr,
                 (int)end, group.ptr);
        quota = tighter(quota, quota_of_folder(folder));
    }
    return quota;
}

static bool controls_cpu(wk_str controllers)
{
    bool found = controllers.len == 0; /* the unified hierarchy */
    while (controllers.len && !found)
        found = wk_str_eq(wk_str_cut(&controllers, ','), WK_STR("cpu"));
    return found;
}

unsigned wk_cpu_quota(const char *root, const char *membership)
{
    unsigned quota = 0;
    for (wk_str lines = wk_str_of(membership); lines.len;) {
        wk_str line = wk_str_cut(&lines, '\n'); /* ID:CONTROLLERS:GROUP */
        wk_str_cut(&line, ':');
        wk_str controllers = wk_str_cut(&line, ':');
        if (controls_cpu(controllers))
            quota = tighter(quota, quota_of_group(root, controllers, line));
    }
    return quota;
}

unsigned wk_cpu_budget(void)
{
    cpu_set_t mask[MAX_CPUS / CPU_SETSIZE];
    unsigned allowed = 1;
    if (sched_getaffinity(0, sizeof mask, mask) == 0)
        allowed = (unsigned)CPU_COUNT_S(sizeof mask, mask);

    wk_buf membership = {0};
    wk_error_free(wk_file_read("/proc/self/cgroup", MAX_FILE_BYTES, &membership));
    unsigned quota = wk_cpu_quota("/sys/fs/cgroup", wk_buf_text(&membership));
    wk_buf_fini(&membership);
    return tighter(allowed, quota);
}
