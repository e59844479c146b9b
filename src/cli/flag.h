/* flag.h: reads long flags as getopt_long does (--a=b, --a b, unique prefixes), by a table that
 * also drives the range checks and --help. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

#include <stdio.h>

typedef enum {
    WK_FLAG_HEADING, /* not a flag: starts a group in the help */
    WK_FLAG_SWITCH,  /* a boolean that is true when it stands alone */
    WK_FLAG_BOOL,
    WK_FLAG_INTEGER,
    WK_FLAG_LEVEL,  /* an integer, or a boolean for 0 and 1 */
    WK_FLAG_CHOICE, /* one of the words in `form`, in any case */
    WK_FLAG_TEXT,
} wk_flag_kind;

typedef struct {
    const char *name;
    wk_flag_kind kind;
    const char *form;    /* of the value, for the help; a choice's words, as "off|on" */
    const char *initial; /* the default, as a person would write it; may be NULL */
    int64_t min;
    int64_t max; /* 0 stands for INT32_MAX */
    const char *help;
    bool yields; /* a prefix that also fits another flag means that one */
    char letter; /* its short form for wk_flag_read_all, or 0 */
} wk_flag;

/* Each row starts with a wk_flag, and may go on with whatever its command needs. */
typedef struct {
    const void *rows;
    size_t row_size;
    size_t count;
} wk_flag_table;

typedef struct {
    const char *text; /* as written */
    int64_t number;   /* an integer; 0 or 1 for a boolean; a choice's place among the words */
} wk_flag_value;

/* (*arguments)[0] starts with a dash, and a NULL ends the array. Moves *arguments past the flag and
 * its value. An error names the flag, or the nearest valid one. */
WK_NODISCARD wk_error *wk_flag_next(const wk_flag_table *table, char ***arguments,
                                    const wk_flag **flag, wk_flag_value *value);

WK_NODISCARD wk_error *wk_flag_parse(const wk_flag *flag, const char *text, wk_flag_value *value);

/* A command line whose flags may have letters, as in -av or -b2, among other words. */
typedef struct {
    size_t row; /* in the table */
    wk_flag_value value;
} wk_flag_use;

typedef struct {
    wk_flag_value *values; /* by row: the last one given, else the default, else zeroed */
    wk_flag_use *uses;     /* in the order given, for flags that repeat */
    size_t use_count;
    char **words; /* what is not a flag: "-", and all that follows "--" */
    size_t word_count;
} wk_command_line;

/* A NULL ends arguments, which *out borrows. Its lists live in arena. */
WK_NODISCARD wk_error *wk_flag_read_all(const wk_flag_table *table, char **arguments,
                                        wk_arena *arena, wk_command_line *out);

void wk_flag_describe_all(FILE *out, const wk_flag_table *table);

/* One flag's entry in the help, with `remark` after it unless that is NULL. */
void wk_flag_describe(FILE *out, const wk_flag *flag, const char *remark);
