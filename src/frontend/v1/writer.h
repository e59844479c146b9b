/* writer.h: writes a protobuf message field by field, on the wire or as text, into an arena.
 * Text is protobuf's own layout, and holds nothing but printable ASCII and its line ends. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

typedef enum {
    WK_V1_TEXT,   /* indented, a field to a line */
    WK_V1_LINE,   /* on one line, for a header */
    WK_V1_BINARY, /* the wire format */
} wk_v1_form;

/* Start with {.arena = arena, .form = form}. Running out of memory is sticky. */
typedef struct {
    wk_arena *arena;
    wk_v1_form form;
    char *ptr;
    size_t len;
    size_t capacity;
    size_t depth;
    bool failed;
} wk_v1_writer;

typedef struct {
    wk_str name;
    uint32_t number;
} wk_v1_key;

#define WK_V1_KEY(name, number) ((wk_v1_key){WK_STR(name), (number)})

/* Each writes its field whatever the value. */
void wk_v1_put_unsigned(wk_v1_writer *w, wk_v1_key key, uint64_t value);
void wk_v1_put_signed(wk_v1_writer *w, wk_v1_key key, int64_t value);
void wk_v1_put_float(wk_v1_writer *w, wk_v1_key key, float value);

/* An enum or a bool: text has its word. */
void wk_v1_put_word(wk_v1_writer *w, wk_v1_key key, int64_t value, wk_str word);

/* A byte that is not UTF-8 becomes '?', since a client would refuse the whole message. */
void wk_v1_put_string(wk_v1_writer *w, wk_v1_key key, wk_str text);

/* A repeated integer, packed on the wire. Writes nothing for an empty list. */
void wk_v1_put_integers(wk_v1_writer *w, wk_v1_key key, const int64_t *values, size_t count);

/* Opens a nested message, and returns the mark that closes it. */
size_t wk_v1_open(wk_v1_writer *w, wk_v1_key key);
void wk_v1_close(wk_v1_writer *w, size_t mark);

/* On the wire only: what precedes `size` bytes of a field, and bytes as they are. */
void wk_v1_put_length(wk_v1_writer *w, uint32_t number, size_t size);
void wk_v1_put_raw(wk_v1_writer *w, wk_str bytes);

/* What has been written, which lives in the arena. */
WK_NODISCARD wk_error *wk_v1_written(const wk_v1_writer *w, wk_str *out);
