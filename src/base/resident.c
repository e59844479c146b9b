/* resident.c: see resident.h. */
#include "base/resident.h"

#include "base/str.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

uint64_t wk_resident_bytes(pid_t pid)
{
    char text[256] = "/proc/self/statm";
    if (pid)
        (void)snprintf(text, sizeof text, "/proc/%d/statm", (int)pid);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    ssize_t size = read(fd, text, sizeof text);
    close(fd);
    wk_str rest = {text, size > 0 ? (size_t)size : 0};
    uint64_t resident, shared;
    wk_str_cut(&rest, ' ');
    if (!wk_str_to_u64(wk_str_cut(&rest, ' '), &resident) ||
        !wk_str_to_u64(wk_str_cut(&rest, ' '), &shared) || shared > resident)
        return 0;
    return (resident - shared) * (uint64_t)sysconf(_SC_PAGESIZE);
}
