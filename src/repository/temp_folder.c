/* temp_folder.c: see temp_folder.h. */
#include "repository/temp_folder.h"

#include "telemetry/log.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>

#define OPEN_FOLDERS 8

wk_error *wk_temp_folder_new(char **path)
{
    const char *parent = getenv("TMPDIR");
    if (!parent || !*parent)
        parent = P_tmpdir;
    *path = wk_strf("%s/whelk-XXXXXX", parent);
    if (!*path)
        return wk_error_no_memory();
    if (mkdtemp(*path))
        return NULL;
    wk_error *err = wk_errorf(WK_INTERNAL,
                              "cannot make a temporary folder in '%s': %s. TMPDIR chooses another "
                              "place",
                              parent, strerror(errno));
    free(*path);
    *path = NULL;
    return err;
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    if (remove(path) != 0)
        WK_LOG_ERROR("cannot remove '%s': %s", path, strerror(errno));
    return 0;
}

void wk_temp_folder_free(char *path)
{
    if (path && nftw(path, remove_one, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) != 0 && errno != ENOENT)
        WK_LOG_ERROR("cannot remove '%s': %s", path, strerror(errno));
    free(path);
}
