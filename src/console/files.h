/* files.h: the files of page/, which embed.cmake puts into the program. */
#pragma once

#include "base/str.h"

typedef struct {
    const char *name;
    wk_str content;
} wk_console_file;

/* A NULL name ends it. */
extern const wk_console_file wk_console_files[];
