/* main.c: what pip puts into an environment's bin/, once for each program's name. It becomes the
 * program inside the package `whelk`, whose run path reaches its libraries, and starts no Python.
 * Nothing records where pip put the package, so it is looked for from this file's own place. */
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define CANNOT_RUN 127 /* as from a shell */

/* Below the folder that holds bin/: an environment or `pip --user`, then `pip --target`. */
static const char *const places[] = {"/lib*/python3*/*-packages/whelk/bin/whelk",
                                     "/whelk/bin/whelk"};

static void find_all(const char *prefix, glob_t *found)
{
    char pattern[3 * PATH_MAX];
    size_t length = 0;
    for (const char *c = prefix; *c; c++) {
        if (strchr("*?[\\", *c))
            pattern[length++] = '\\';
        pattern[length++] = *c;
    }
    for (size_t i = 0; i < sizeof places / sizeof *places && !found->gl_pathc; i++) {
        snprintf(pattern + length, sizeof pattern - length, "%s", places[i]);
        glob(pattern, 0, NULL, found);
    }
}

/* Several Pythons may share a bin/. The last install is the one that wrote this file. */
static const char *latest(const glob_t *found)
{
    const char *chosen = NULL;
    time_t chosen_at = 0;
    for (size_t i = 0; i < found->gl_pathc; i++) {
        struct stat status;
        if (stat(found->gl_pathv[i], &status) == 0 && (!chosen || status.st_ctime > chosen_at)) {
            chosen = found->gl_pathv[i];
            chosen_at = status.st_ctime;
        }
    }
    return chosen;
}

/* Returns what followed the last slash. */
static const char *cut_last(char *path)
{
    char *slash = strrchr(path, '/');
    if (!slash)
        return "";
    *slash = '\0';
    return slash + 1;
}

int main(int argc, char **argv)
{
    (void)argc;
    char prefix[PATH_MAX] = "";
    if (readlink("/proc/self/exe", prefix, sizeof prefix - 1) < 0) {
        fprintf(stderr, "error: cannot read /proc/self/exe: %s\n", strerror(errno));
        return CANNOT_RUN;
    }
    const char *name = cut_last(prefix);
    cut_last(prefix);

    static glob_t found; /* the process ends or is replaced */
    find_all(prefix, &found);
    const char *whelk = latest(&found);
    if (!whelk) {
        fprintf(stderr,
                "error: the package whelk-server is not under '%s/'. Install it again with pip; to "
                "have this command elsewhere, link to it rather than copy it\n",
                prefix);
        return CANNOT_RUN;
    }

    /* A name with no program of its own is one of whelk's, which reads it from argv[0]. */
    char own[2 * PATH_MAX];
    snprintf(own, sizeof own, "%.*s/%s", (int)(strrchr(whelk, '/') - whelk), whelk, name);
    const char *program = access(own, F_OK) == 0 ? own : whelk;
    execv(program, argv);
    fprintf(stderr, "error: cannot run '%s': %s\n", program, strerror(errno));
    return CANNOT_RUN;
}
