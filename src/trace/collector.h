/* collector.h: sends spans in batches to an OpenTelemetry collector, by OTLP over HTTP. A batch is
 * sent once: what the collector does not take is lost, and logged. */
#pragma once

#include "trace/otel_options.h"
#include "trace/writer.h"

/* Borrows the options, which are resolved. It does not connect before the first batch. */
WK_NODISCARD wk_error *wk_collector_sink_new(const wk_otel_options *options, wk_sink **out);
