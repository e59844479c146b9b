/* json.h: jansson's trees from text and back, safe when memory runs out.
 *
 * jansson (up to 2.15 at least) overlooks a failure to grow the buffer of a token: it then drops a
 * character in silence, reads past the buffer or aborts. Its writer can lose a key likewise. So the
 * linker sends every call of these four here, and callers include only <jansson.h>. They take
 * jansson's flags and accept the same texts. Lack of memory is always json_error_out_of_memory. */
#pragma once

#include <jansson.h>

/* NOLINTBEGIN: the linker chooses these names. */
json_t *__wrap_json_loadb(const char *text, size_t size, size_t flags, json_error_t *error);
json_t *__wrap_json_loads(const char *text, size_t flags, json_error_t *error);
json_t *__wrap_json_loadfd(int file, size_t flags, json_error_t *error);
char *__wrap_json_dumps(const json_t *json, size_t flags);
/* NOLINTEND */
