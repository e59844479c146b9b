/* subject.h: the model that is tuned: where it lies, what its config says, and that config's text
 * with other knobs. What is measured is parsed from the very text that is printed. */
#pragma once

#include "tune/edit.h"
#include "tune/knobs.h"

typedef struct {
    wk_arena *arena; /* holds all the rest */
    const char *name;
    const char *source;      /* for a server: its repository, or its file */
    const char *config_path; /* NULL for a model that is one file */
    bool has_config;
    wk_str saved; /* that file's bytes */
    wk_str text;  /* of the config; without a file, empty until it is completed */

    uint64_t goal_ns; /* of its parameter whelk.latency_goal_ms, or 0 */

    /* Set by wk_subject_complete */
    const Inference__ModelConfig *served;
    wk_tune_space space;
    const char *remark; /* on what is not varied, or NULL */
} wk_subject;

/* path is a model's folder or file. config_name is that of --model-config-name, or NULL. Fails for
 * a model that cannot be tuned. */
WK_NODISCARD wk_error *wk_subject_find(wk_subject *subject, const char *path,
                                       const char *config_name, wk_arena *arena);

/* json is the config as the server has completed it. rows is the size of a request. */
WK_NODISCARD wk_error *wk_subject_complete(wk_subject *subject, wk_str json, uint32_t rows,
                                           uint32_t cpus);

/* out->source.text is the config with these knobs, and lives in arena. */
WK_NODISCARD wk_error *wk_subject_apply(const wk_subject *subject, const wk_knobs *knobs,
                                        wk_arena *arena, wk_edit *out);
