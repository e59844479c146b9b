/* save.h: writes files so that a reader sees the old one or the new one, whole. */
#pragma once

#include "tune/subject.h"

/* Finds out before the run that a file cannot be written. It changes none. */
WK_NODISCARD wk_error *wk_save_check(const char *path);

/* A link stays, and its target is replaced, with the same permissions. */
WK_NODISCARD wk_error *wk_save_file(const char *path, wk_str bytes);

/* Replaces the subject's config, unless that has changed since it was read. *backup names the file
 * that keeps the old one, or is NULL if there was none; it lives in the subject's arena. */
WK_NODISCARD wk_error *wk_save_config(const wk_subject *subject, wk_str text, const char **backup);
