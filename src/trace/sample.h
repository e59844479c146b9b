/* sample.h: a request while it is being traced. tracer.h has the rest of its functions. */
#pragma once

#include "trace/tracer.h"
#include "trace/writer.h"

/* Takes the reference to the run, also when it returns NULL, which it logs. level has bits of
 * TRITONSERVER_InferenceTraceLevel. context is the caller's part, or NULL unless spans are made. */
wk_sample *wk_sample_new(wk_writer *writer, wk_run *run, uint32_t level,
                         const wk_trace_context *context);
