/* child.h: a program that the backend starts, in a process group of its own. The kernel kills that
 * group when the server ends, however it ends. The group also ends with the program itself. */
#pragma once

#include "base/error.h"

#include <pthread.h>
#include <sys/types.h>

#define WK_PY_CHILD_MAX_FILES 6

typedef struct {
    char *const *arguments; /* the first is the program's path */
    char *const *variables;
    const int *files; /* become its descriptors 3 and up; one more that it must keep open follows */
    size_t file_count;
    void (*on_end)(void *argument); /* may be NULL; runs on a thread of the child's */
    void *argument;
} wk_py_command;

typedef struct wk_py_child wk_py_child;

/* Its standard input is empty, and its output is the server's. Borrows nothing. */
WK_NODISCARD wk_error *wk_py_child_start(const wk_py_command *command, wk_py_child **out);

/* Kills it if need be, and waits for on_end and for the end of its group. Accepts NULL. */
void wk_py_child_free(wk_py_child *child);

/* Thread: any, for all below. */
pid_t wk_py_child_id(const wk_py_child *child);
void wk_py_child_kill(wk_py_child *child);

/* How it ended, such as "exited with status 1", borrowed from the child. NULL if it still runs at
 * deadline_ns. */
const char *wk_py_child_await(wk_py_child *child, uint64_t deadline_ns);

/* After its end: whether its status was 0. */
bool wk_py_child_succeeded(const wk_py_child *child);
