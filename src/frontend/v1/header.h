/* header.h: an InferRequestHeader, read from the wire or from text. Both readers follow one table,
 * take time in proportion to their input, and refuse more tensors or dimensions than a call takes.
 */
#pragma once

#include "base/arena.h"
#include "shm/shm.h"

typedef struct wk_v1_tensor {
    struct wk_v1_tensor *next;
    wk_str name;
    wk_shm_range shared; /* its region's ptr is NULL unless shared_memory was given */

    /* Of an input. */
    int64_t *dims;
    uint32_t rank;
    uint32_t capacity;
    uint64_t batch_byte_size;

    /* Of an output. 0 asks for its bytes. */
    uint64_t classes;
} wk_v1_tensor;

typedef struct {
    wk_v1_tensor *first;
    wk_v1_tensor *last;
    uint32_t count;
} wk_v1_tensors;

#define WK_V1_SEQUENCE_START 1U
#define WK_V1_SEQUENCE_END 2U

typedef struct {
    uint64_t batch_size;
    wk_v1_tensors inputs;
    wk_v1_tensors outputs;
    uint64_t correlation_id;
    uint64_t id;
    uint64_t flags;
    uint64_t priority;
    uint64_t timeout_us;
} wk_v1_header;

/* Both add to *header, which starts zeroed, and borrow their input. The rest lives in arena.
 * A NUL follows text. */
WK_NODISCARD wk_error *wk_v1_header_from_wire(wk_str message, wk_arena *arena,
                                              wk_v1_header *header);
WK_NODISCARD wk_error *wk_v1_header_from_text(wk_str text, wk_arena *arena, wk_v1_header *header);

/* ---- For the two readers ---- */

typedef enum {
    WK_V1_UINT32, /* kept in a uint64_t too */
    WK_V1_UINT64,
    WK_V1_STRING,
    WK_V1_DIMS,    /* of the tensor */
    WK_V1_PART,    /* a message whose fields belong to the tensor */
    WK_V1_SHARED,  /* the same, and it puts the tensor in shared memory */
    WK_V1_TENSORS, /* a list of messages */
} wk_v1_field_kind;

/* A row without a name ends a table. No table leads back to itself. */
typedef struct wk_v1_field {
    wk_str name;
    uint32_t number;
    wk_v1_field_kind kind;
    size_t offset;                    /* in the header or the tensor */
    const struct wk_v1_field *fields; /* NULL unless it is a message */
} wk_v1_field;

extern const wk_v1_field wk_v1_header_fields[];

/* Begins a message of object's. *out is the object that its fields go to. */
WK_NODISCARD wk_error *wk_v1_field_enter(const wk_v1_field *field, void *object, wk_arena *arena,
                                         void **out);

WK_NODISCARD wk_error *wk_v1_tensor_add_dimension(wk_v1_tensor *tensor, wk_arena *arena,
                                                  int64_t size);
