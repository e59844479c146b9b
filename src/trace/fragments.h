/* fragments.h: a record as the JSON objects of Triton's trace files. */
#pragma once

#include "trace/record.h"

/* Adds the objects, with commas between them, on one line. Adds nothing for an empty record. */
void wk_fragments_write(const wk_record *record, wk_buf *out);
