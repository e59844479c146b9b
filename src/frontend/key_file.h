/* key_file.h: one reading of a file of API keys. Thread: any, once it is made. */
#pragma once

#include "frontend/keys.h"

#define WK_SHORTEST_KEY 16
#define WK_LONGEST_KEY 512

typedef struct wk_key_file wk_key_file;

/* An error names a line by its number alone, since in a malformed one the key may be anywhere. */
WK_NODISCARD wk_error *wk_key_file_parse(wk_str text, wk_key_file **out);

size_t wk_key_file_count(const wk_key_file *file);

/* NULL if the file has no such key. Borrowed from file. */
const wk_grant *wk_key_file_find(const wk_key_file *file, wk_str key);

/* Accepts NULL. */
void wk_key_file_free(wk_key_file *file);
