/* parcel.h: one value of an ensemble's tensor, on its way from its writer to its readers.
 * Steps write into parcels and read from them in place. Each reader holds a reference, and nothing
 * in a parcel changes once it has one. Thread: any. */
#pragma once

#include "model/request.h"

/* A request's place in a sequence. */
typedef struct {
    uint32_t flags;
    uint64_t id;
    const char *text; /* the id if it is a string, else NULL */
} wk_sequence_mark;

typedef struct {
    atomic_uint references;
    wk_type type;
    bool is_batched; /* dims[0] is the batch */
    uint32_t rank;
    const int64_t *dims;
    const wk_input_buffer *buffers;
    uint32_t buffer_count;
    uint64_t byte_size;
    const wk_input *policies;     /* the caller's copies for host policies, or NULL */
    const wk_sequence_mark *mark; /* if a step upstream has set one, else NULL */
    wk_parameters parameters;     /* of the response that it came in, if it is for the caller */
    wk_input_buffer own_buffer;
    void *heap; /* the bytes, unless they fit in the arena or are in a block */
    struct wk_block *block;
    wk_arena arena;
} wk_parcel;

/* For the outputs of steps. Each stays where it is made, as far as the pools have room. */
extern wk_allocator wk_parcel_allocator;

/* Borrows the input of a valid request. NULL without memory, as the next. */
wk_parcel *wk_parcel_of_input(const wk_request *request, const wk_input *input);

/* For an output whose memory came from wk_parcel_allocator. The parcel outlives the response. */
wk_parcel *wk_parcel_of_output(const wk_output *output);

/* Both accept NULL, which stands for a tensor that was left out. */
wk_parcel *wk_parcel_ref(wk_parcel *parcel);
void wk_parcel_unref(wk_parcel *parcel);

/* The parcel's shape for a reader that expects `pattern`: with a batch of one added or removed if
 * only one of the two batches. It lives in the parcel or the arena; dims is NULL without memory. */
wk_shape wk_parcel_shape(const wk_parcel *parcel, wk_shape pattern, bool reader_batches,
                         wk_arena *arena);

/* NULL without memory. */
const wk_sequence_mark *wk_sequence_mark_copy(const wk_sequence_mark *mark, wk_arena *arena);

/* Borrows the request's text. */
wk_sequence_mark wk_sequence_mark_of(const wk_request *request);
