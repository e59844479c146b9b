/* terminal.h: prints text that came from files and servers. It can hold anything, and must neither
 * drive the terminal nor forge a line: control characters and bytes that are not UTF-8 come out as
 * \xNN. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#include <stdio.h>

void wk_terminal_print(FILE *out, wk_str text);

/* How many characters wk_terminal_print writes. */
size_t wk_terminal_width(wk_str text);

/* Keeps the line ends of text. Each line after the first starts with `indent` spaces. */
void wk_terminal_print_lines(FILE *out, wk_str text, int indent);

/* For valid JSON in UTF-8, which stays valid and means the same: such characters become \uNNNN. */
void wk_terminal_print_json(FILE *out, wk_str json);

/* Each writes one line on stderr. The second takes err. */
void wk_terminal_note(const char *format, ...) WK_PRINTF(1, 2);
void wk_terminal_report(wk_error *err);

/* Fails if anything written to stdout was lost. */
WK_NODISCARD wk_error *wk_terminal_flush(void);

/* Ends a command. Takes err and reports it; without one, flushes and returns `status`. */
int wk_terminal_finish(wk_error *err, int status);
