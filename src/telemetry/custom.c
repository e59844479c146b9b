#include "telemetry/custom.h"

/* PLACEHOLDER */
#pragma GCC diagnostic ignored "-Wunused-parameter"
void wk_custom_metrics_write(wk_buf *out)
{
}
