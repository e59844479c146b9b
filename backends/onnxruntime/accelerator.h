/* accelerator.h: the CPU accelerator "openvino". ONNX Runtime's usual build has no such provider,
 * so the whole model is handed to OpenVINO, once ONNX Runtime has completed and checked its config.
 */
#pragma once

#include "onnxruntime/opener.h"
#include "onnxruntime/session.h"
#include "openvino/runner.h"

/* For the last row of the backend's settings: those of the openvino backend, which it is lent. */
bool wk_ort_is_openvino_setting(const char *key, const char *value);

/* If the config asks for the accelerator and OpenVINO can run the model: compiles it into *network,
 * which starts zeroed, empties the session, and tells the server the engine and its thread rule.
 * Otherwise network->compiled stays NULL, and a config that asked gets a warning with the reason.
 */
WK_NODISCARD wk_error *wk_ort_accelerate(const wk_ort_opener *opener, const wk_hosted_model *model,
                                         wk_ort_session *session, wk_signature *signature,
                                         wk_ov_network *network);
