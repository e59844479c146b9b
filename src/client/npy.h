/* npy.h: tensors from and to NumPy's .npy files. Nothing here keeps state. */
#pragma once

#include "client/client.h"

#include <stdio.h>

/* Reads format versions 1 to 3, in either byte order and either order of dimensions. Bytes and text
 * become BYTES, less the NULs that pad them; opaque pairs of bytes, as ml_dtypes saves bfloat16,
 * become BF16. Sets all of *out but its name. It lives in arena, and may borrow from file. */
WK_NODISCARD wk_error *wk_npy_read(wk_str file, wk_arena *arena, wk_client_tensor *out);

/* The tensor's size fits its shape. BF16, which NumPy lacks, is widened to float32, and BYTES are
 * padded with NULs to one length. The caller looks at the stream for a failed write. */
WK_NODISCARD wk_error *wk_npy_write(const wk_client_tensor *tensor, FILE *out);

/* Whether an element of BYTES ends in a NUL, which NumPy cannot tell from padding. */
bool wk_npy_loses_bytes(const wk_client_tensor *tensor);
