/* engine.h: OpenVINO, opened once and never closed. Thread: any. */
#pragma once

#include "base/tensor.h"
#include "kit/model.h"
#include "openvino/ov_api.h"

/* Filled in by the first wk_ov_open that succeeds, and then only read. */
extern wk_ov_api wk_ov;

/* `library` is the path that the user gave, or NULL. Each call tries again, so an engine that was
 * missing can be installed without a restart. */
WK_NODISCARD wk_error *wk_ov_open(const char *library, const wk_hosted_model *model);

/* These need an open engine. The name includes the release. */
const char *wk_ov_name(void);
const ov_core_t *wk_ov_shared_core(void);

/* A core like the shared one, for a model that changes it. The caller frees *out, also on failure.
 */
WK_NODISCARD wk_error *wk_ov_core_new(ov_core_t **out);

/* The error of the call that has just given this status. */
WK_NODISCARD WK_COLD wk_error *wk_ov_error(wk_ov_status status, wk_code code);

WK_NODISCARD static inline wk_error *wk_ov_check(wk_ov_status status, wk_code code)
{
    return status ? wk_ov_error(status, code) : NULL;
}

/* Makes a call, as in WK_OV(core_create(&core)), and gives a wk_error. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): call is a member's name and its arguments */
#define WK_OV(call) wk_ov_check(wk_ov.call, WK_INTERNAL)

wk_ov_enum wk_ov_type(wk_type type);

/* WK_TYPE_INVALID if the protocol has no such type. */
wk_type wk_ov_wire_type(wk_ov_enum type);
