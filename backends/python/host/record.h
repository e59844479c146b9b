/* record.h: the one form in which requests, responses and all else cross a line;
 * whelk_worker/records.py has the same. Nothing in it is aligned.
 *
 *   record  u64 id, u32 flags, u32 tensor count, u32 size of names, u32 size of notes,
 *           names (each ends in NUL), notes (a JSON object, or nothing), tensors
 *   tensor  u32 size of label, u64 size of data, label, data
 *   label   u32 type, u32 rank, i64 dims, name (ends in NUL)
 *
 * What is rare goes into the notes, so that the usual record costs Python little to read. An error
 * is the notes "error" and "code". */
#pragma once

#include "base/tensor.h"
#include "python/host/line.h"

#include <jansson.h>

#define WK_PY_MAX_RANK 64 /* NumPy's */

/* Flags. A sequence's flags, which are 1 and 2, travel as they are. */
enum {
    WK_PY_HAS_RESPONSE = 1 << 2,
    WK_PY_IS_FINAL = 1 << 3,
    WK_PY_RESCHEDULE = 1 << 4,
    WK_PY_STREAMS = 1 << 5,
    WK_PY_YES = 1 << 6,
};

/* One that was read borrows from its message. */
typedef struct {
    uint64_t id;
    uint32_t flags;
    uint32_t tensor_count;
    wk_str names;
    wk_str notes;
    wk_str tensors;
} wk_py_record;

typedef struct {
    const char *name;
    wk_type type;
    uint32_t rank;
    int64_t dims[WK_PY_MAX_RANK];
    wk_str data;
} wk_py_tensor;

/* ---- Writing. A failure is sticky: see wk_py_line_check. ---- */

/* Ignores record->tensors. Exactly tensor_count tensors must follow. */
void wk_py_record_add(wk_py_line *line, const wk_py_record *record);

/* Returns the room for the data, or NULL. */
char *wk_py_tensor_add(wk_py_line *line, const char *name, wk_type type, const int64_t *dims,
                       size_t rank, size_t size);

/* A record that is only notes. Takes them; NULL stands for a lack of memory. */
void wk_py_record_add_notes(wk_py_line *line, json_t *notes);

/* A record with head's id and flags, and the error for its notes. */
void wk_py_record_add_error(wk_py_line *line, const wk_py_record *head, const wk_error *err);

/* ---- Reading ---- */

/* Takes the next record off *rest, and checks the sizes of all its parts. */
WK_NODISCARD wk_error *wk_py_record_next(wk_str *rest, wk_py_record *record);

/* Takes the next tensor off a record's. Returns false at their end. */
bool wk_py_tensor_next(wk_str *rest, wk_py_tensor *tensor);

/* The caller owns *notes, which is NULL if there are none. */
WK_NODISCARD wk_error *wk_py_record_notes(const wk_py_record *record, json_t **notes);

/* The error in the notes, if any. Accepts NULL. */
WK_NODISCARD wk_error *wk_py_notes_error(const json_t *notes);

/* The notes of a message's first record, if it has one; as wk_py_record_notes. */
WK_NODISCARD wk_error *wk_py_message_notes(const wk_py_message *message, json_t **notes);

/* The error of an answer, unless it is WK_PY_DONE. */
WK_NODISCARD wk_error *wk_py_message_error(const wk_py_message *answer);
