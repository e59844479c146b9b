/* inference_json.h: the JSON header of an inference and of its reply, in KServe v2 over HTTP.
 * Private to the client. */
#pragma once

#include "client/client.h"

/* Asks for binary outputs, and announces each input as binary data or as shared memory. */
void wk_client_json_write(wk_buf *out, const wk_inference *inference);

/* Fills in the inference's outputs and reply. The outputs' data is borrowed from `binary`. */
WK_NODISCARD wk_error *wk_client_json_read(wk_inference *inference, wk_str header, wk_str binary);
