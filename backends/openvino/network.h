/* network.h: one model in the engine. It is read, fitted to its config and compiled, and from then
 * on shared by the model's instances. */
#pragma once

#include "kit/graph.h"
#include "openvino/engine.h"
#include "openvino/options.h"

/* Starts zeroed. */
typedef struct {
    ov_core_t *own_core; /* of a model with an extension */
    ov_model_t *source;  /* until it is compiled */
    ov_compiled_model_t *compiled;
    int64_t fixed_rows; /* what every batch is padded to, or 0 */
} wk_ov_network;

/* Needs an open engine. Call wk_ov_network_fini also after a failure. */
WK_NODISCARD wk_error *wk_ov_network_read(wk_ov_network *network, const wk_ov_options *options,
                                          const char *path);

/* Replaces the graph with the source's. A tensor may have several names: those that `wish` uses go
 * first. The caller ends the graph's arena, also after a failure. */
WK_NODISCARD wk_error *wk_ov_network_describe(const wk_ov_network *network,
                                              const wk_signature *wish, wk_graph *graph);

/* Gives the source the batch dimension, types and perhaps shapes of `wish`, the signature of a
 * config that may be incomplete. Leaves in *graph what that config is to be checked against. */
WK_NODISCARD wk_error *wk_ov_network_fit(wk_ov_network *network, const wk_ov_options *options,
                                         const wk_signature *wish, wk_graph *graph);

/* `streams` is how many runs can go on at once, unless the options decide that. */
WK_NODISCARD wk_error *wk_ov_network_compile(wk_ov_network *network, const wk_ov_options *options,
                                             const wk_hosted_model *model, int streams);

/* After compiling: the engine writes in place only those outputs whose whole shape it then knew, so
 * the others are no longer foreseen. */
void wk_ov_network_settle_outputs(const wk_ov_network *network, wk_signature *signature);

/* Leaves it zeroed. */
void wk_ov_network_fini(wk_ov_network *network);

/* Whether a run can never wait for a much longer one of another instance, whose stream it shares.
 */
bool wk_ov_waits_briefly(const wk_hosted_model *model, const wk_signature *signature);
