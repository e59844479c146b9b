/* rig.h: the real meter. It loads each config in a process of its own, and holds its outputs to
 * those of the present config. */
#pragma once

#include "perf/settings.h"
#include "tune/child.h"
#include "tune/subject.h"

/* Set the first part and zero the rest. */
typedef struct {
    wk_subject *subject; /* which it completes */
    const wk_perf_settings *data;
    double tolerance;
    wk_child_setting setting;
    void (*note)(void *context, const char *text); /* with the setting's context */

    char engine[64]; /* of the present config, such as "ONNX Runtime 1.24.2"; may be empty */
    wk_child children[WK_TUNE_SLOTS];
    wk_buf samples;
    uint32_t kinds; /* how many of those are checked */
    wk_buf expected_bytes;
    wk_tensor_lists expected; /* for each of them, sent alone */
    const char **unsteady;    /* outputs that change from one run to the next */
    uint32_t unsteady_count;
    uint32_t unsteady_capacity;
    bool has_reloaded; /* the present config, to see whether it agrees with itself */
} wk_rig;

wk_tune_meter wk_rig_meter(wk_rig *rig);

/* Whether the present config runs on OpenVINO, which is not certain just because it asks to. */
bool wk_rig_runs_openvino(const wk_rig *rig);

void wk_rig_fini(wk_rig *rig);
