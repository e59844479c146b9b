/* otlp.h: the protobuf messages of OpenTelemetry's trace service. */
#pragma once

#include "trace/otel_options.h"
#include "trace/spans.h"

/* Adds one element of ScopeSpans.spans. wall_offset_ns turns wk_now_ns into wk_unix_ns. */
void wk_otlp_add_span(wk_buf *out, const wk_span *span, const wk_trace_context *context,
                      uint64_t wall_offset_ns);

/* Adds the part of an ExportTraceServiceRequest that precedes so many bytes of such elements. */
void wk_otlp_add_head(wk_buf *out, const wk_trace_pairs *resource, size_t spans_size);

/* How many spans an ExportTraceServiceResponse says were rejected, and why: borrowed from it. */
uint64_t wk_otlp_read_rejection(wk_str response, wk_str *reason);
