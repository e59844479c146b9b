/* knobs.h: what the tuner changes in a config, and the changes that are worth a try. */
#pragma once

#include "base/defs.h"

typedef struct {
    bool openvino;      /* an ONNX model's accelerator */
    uint32_t instances; /* of the model's one group, on each of its devices */
    uint32_t threads;   /* within an operator; 0 for the backend's default */
    uint32_t batch;     /* the rows that the batcher aims for; one request's if it joins none */
    uint64_t delay_us;
} wk_knobs;

/* What may be changed in this model on this machine. */
typedef struct {
    wk_knobs present;
    bool varies_engine;
    bool varies_instances;
    bool varies_threads;
    bool varies_batches;
    bool shares_threads; /* `threads` is for all instances together, and not for each */
    uint32_t cpus;
    uint32_t devices;
    uint32_t rows;     /* of a request */
    uint64_t delay_us; /* the one that is worth a try; 0 for none */
} wk_tune_space;

bool wk_knobs_equal(const wk_knobs *a, const wk_knobs *b);

/* Whether knobs has every value in which `to` differs from `from`. */
bool wk_knobs_repeat(const wk_knobs *knobs, const wk_knobs *from, const wk_knobs *to);

/* How many requests give every instance a full batch. */
uint32_t wk_knobs_capacity(const wk_tune_space *space, const wk_knobs *knobs);

/* Moves are numbered from 0, those that usually gain the most first. */
size_t wk_knobs_move_count(void);

/* Returns `from` itself if the move does not apply. */
wk_knobs wk_knobs_move(const wk_tune_space *space, const wk_knobs *from, size_t move);
