/* temp_folder.c: see temp_folder.h. */
#include "repository/temp_folder.h"

#include "repository/folder.h"
#include "telemetry/log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

wk_error *wk_temp_folder_new(char **path)
{
    return wk_temp_folder_new_under("TMPDIR", path);
}

wk_error *wk_temp_folder_new_under(const char *variable, char **path)
{
    const char *parent = getenv(variable);
    if (!parent || !*parent)
        parent = getenv("TMPDIR");
    if (!parent || !*parent)
        parent = P_tmpdir;
    *path = wk_strf("%s/whelk-XXXXXX", parent);
    if (!*path)
        return wk_error_no_memory();
    if (mkdtemp(*path))
        return NULL;
    wk_error *err = wk_errorf(WK_INTERNAL,
                              "cannot make a temporary folder in '%s': %s. %s chooses another "
                              "place",
                              parent, strerror(errno), variable);
    free(*path);
    *path = NULL;
    return err;
}

/* Returns the first errno, and goes on after it. Links are not followed. */
static int remove_tree(int parent, const char *name)
{
    if (unlinkat(parent, name, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return errno;
    wk_folder folder;
    wk_folder_open(&folder, parent, name, O_NOFOLLOW);
    int first = 0;
    for (const char *member; (member = wk_folder_next(&folder));) {
        int failure = remove_tree(folder.fd, member);
        first = first ? first : failure;
    }
    wk_folder_close(&folder);
    if (unlinkat(parent, name, AT_REMOVEDIR) == 0)
        return 0;
    return first ? first : folder.failure ? folder.failure : errno;
}

void wk_temp_folder_free(char *path)
{
    int failure = path ? remove_tree(AT_FDCWD, path) : 0;
    if (failure)
        WK_LOG_ERROR("cannot remove '%s': %s", path, strerror(failure));
    free(path);
}
