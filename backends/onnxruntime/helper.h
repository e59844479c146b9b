/* helper.h: on two CPUs, keeps the shared pool's one thread asleep while two long runs have a CPU
 * each. It could only take turns with them, and a caller spins until it has finished its share.
 *
 * The engine cannot be told to do one run without its pool. But a caller takes back the work that a
 * busy thread has not begun, so the thread is given a task that waits. In a larger pool there is no
 * choosing which thread gets a task. Thread: any. */
#pragma once

#include "onnxruntime/engine.h"

/* A shorter run is not worth a wake-up. */
#define WK_ORT_LONG_RUN_NS ((uint64_t)1000000)

/* For an engine whose shared pool has one thread. Borrows the engine. */
WK_NODISCARD wk_error *wk_ort_helper_new(const wk_ort_engine *engine, wk_ort_helper **out);

/* After the last run. Accepts NULL. */
void wk_ort_helper_free(wk_ort_helper *helper);

/* Around a run on the CPU that is likely to be long. */
void wk_ort_helper_begin_run(wk_ort_helper *helper);
void wk_ort_helper_end_run(wk_ort_helper *helper);
