/* notes.h: writes a record's notes, which are JSON, straight into a buffer. */
#pragma once

#include "base/buf.h"

#include "triton/core/tritonserver.h"

/* Both leave out a value that is empty or 0. */
void wk_py_note_text(wk_buf *notes, const char *key, const char *text);
void wk_py_note_number(wk_buf *notes, const char *key, uint64_t number);

/* Parameter number `index` of `count`, as a member of the note "parameters". */
void wk_py_note_parameter(wk_buf *notes, uint32_t index, uint32_t count, const char *name,
                          TRITONSERVER_ParameterType type, const void *value);

/* Closes the notes. They stay empty if they have no member. */
wk_str wk_py_notes_end(wk_buf *notes);
