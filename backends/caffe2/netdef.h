/* netdef.h: reads a serialized Caffe2 NetDef, which may be any bytes at all. It does not recurse,
 * its time is linear in the input, and its memory is bounded by the limits below. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

#define WK_C2_MAX_PARTS 1000000 /* operators, arguments and names in one net */
#define WK_C2_MAX_ARGUMENTS 64  /* of one operator */

/* A list stays in `encoded`, of which only the counts are taken at first. */
typedef struct {
    wk_str name;
    wk_str encoded;
    bool has_real;
    bool has_integer;
    bool has_text;
    float real;
    int64_t integer;
    wk_str text;
    size_t real_count;
    size_t integer_count;
    size_t text_count;
} wk_c2_argument;

typedef struct {
    wk_str *names;
    uint32_t count;
    uint32_t capacity;
} wk_c2_names;

typedef struct {
    wk_str type;
    wk_c2_names inputs;
    wk_c2_names outputs;
    wk_c2_argument *arguments;
    uint32_t argument_count;
} wk_c2_operator;

typedef struct {
    const char *file; /* what errors call it */
    wk_c2_operator *operators;
    uint32_t operator_count;
    wk_c2_names external_inputs;
} wk_c2_net;

/* *net borrows `file`, the bytes and the arena. */
WK_NODISCARD wk_error *wk_c2_net_parse(const char *file, wk_str bytes, wk_arena *arena,
                                       wk_c2_net *net);

/* Each writes one of an argument's lists, packed or not, to room for its count. The numbers need
 * no alignment, and an integer is cut to its lowest `size` bytes. */
void wk_c2_copy_reals(const wk_c2_argument *argument, void *floats);
void wk_c2_copy_integers(const wk_c2_argument *argument, void *integers, size_t size);
void wk_c2_copy_texts(const wk_c2_argument *argument, wk_str *texts);
