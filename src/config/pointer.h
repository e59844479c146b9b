/* pointer.h: which place in a config's text a message is about. Nothing here keeps state. */
#pragma once

#include "config/config.h"

/* Every part is borrowed from the message. */
typedef struct {
    wk_str file; /* empty if the message points nowhere; cause is then all of it */
    uint64_t line;
    uint64_t column;
    wk_str cause;
    wk_str excerpt; /* the line of text, and a caret on a line below it */
} wk_pointed;

/* Takes apart the message of an error from the parser or the rules. */
wk_pointed wk_pointer_split(wk_str message);

/* The file that the config was read from, or NULL. */
const char *wk_config_path(const wk_config *config);

/* For one line from a backend or the log, which know no positions: an error that says the same and
 * points to the file, tensor or setting that it names first. NULL if the text has none of them. */
WK_NODISCARD wk_error *wk_config_point_at_mention(const wk_config *config, wk_str message);
