/* options.h: the backend's settings and a model's parameters, and the ConfigProto that they make.
 */
#pragma once

#include "base/arena.h"
#include "base/buf.h"
#include "kit/model.h"

/* A device is a GPU's number, or one of these. */
enum {
    WK_TF_CPU = -1,
    WK_TF_ANY_DEVICE = -2, /* KIND_MODEL: where the graph says */
};

typedef struct {
    json_t *json; /* holds the texts */
    const char *library;
    int default_max_batch_size;
    int version;
    int soft_placement;
    const char *memory_fraction_text;
    double memory_fraction; /* 0 to grow as needed */
} wk_tf_settings;

/* Call wk_tf_settings_fini also after a failure. */
WK_NODISCARD wk_error *wk_tf_settings_init(wk_tf_settings *settings,
                                           TRITONBACKEND_Backend *backend);
void wk_tf_settings_fini(wk_tf_settings *settings);

/* All that it takes to load a model's session, which may be long after the model was loaded. */
typedef struct {
    wk_arena arena;
    const wk_tf_settings *settings;
    const char *model;
    const char *path;
    bool is_graphdef;
    const char *tags;      /* with commas between them */
    const char *signature; /* "" for the usual one */
    const char *init_ops_file;
    json_t *init_ops;  /* a list of names, or NULL */
    int intra_threads; /* for these three, 0 if the model leaves it open */
    int inter_threads;
    int share_count;
    int own_threads;
    int spare_threads; /* of the inter-op pool with no name; only for the first session */
    int jit_level;
    bool mixed_precision;
} wk_tf_options;

/* *options starts zeroed, and borrows settings. Call wk_tf_options_fini also after a failure. */
WK_NODISCARD wk_error *wk_tf_options_init(wk_tf_options *options, const wk_tf_settings *settings,
                                          const wk_hosted_model *model);
void wk_tf_options_fini(wk_tf_options *options);

/* Warns of the options that only a GPU heeds. */
void wk_tf_options_note_cpu(const wk_tf_options *options);

/* Adds the ConfigProto of a session on this device. */
void wk_tf_options_encode(const wk_tf_options *options, int device, wk_buf *out);
