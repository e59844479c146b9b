/* survey.h: what a run of a graph may do besides computing its outputs. Only the nodes that the
 * outputs depend on count, with the functions that those call. */
#pragma once

#include "tensorflow/session.h"

typedef struct {
    /* It may change a variable, a table or a queue, and so may hold on to an input's memory. */
    bool keeps_state;
    /* It branches, loops, decodes, compiles or waits, so a run says nothing of the next one's time.
     */
    bool takes_any_time;
    bool uses_variables;
} wk_tf_habits;

WK_NODISCARD wk_error *wk_tf_survey(const wk_tf_session *session, wk_str graph_def,
                                    const char *const *outputs, size_t count, wk_tf_habits *out);
