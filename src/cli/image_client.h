/* image_client.h: the commands that classify image files through a server, and their parts. */
#pragma once

#include "cli/terminal.h"
#include "client/client.h"
#include "image/image.h"

#include <stdio.h>

/* The first sends tensors. The second sends the files as they are, for the server to decode. */
int wk_image_client_main(int argc, char **argv);
int wk_ensemble_image_client_main(int argc, char **argv);

/* The ensemble of Triton 1.12's examples, and that of today's. */
#define WK_V1_ENSEMBLE "preprocess_resnet50_ensemble"
#define WK_V2_ENSEMBLE "preprocess_inception_ensemble"

/* ---- The command line. All text is borrowed from argv. ---- */

typedef struct {
    wk_model_name model;
    wk_client_config client;
    uint32_t batch_size;
    uint32_t classes;
    const wk_image_scaling *scaling;
    uint32_t width; /* both 0 unless given */
    uint32_t height;
    const char *dump_path;
    char **paths;
    size_t path_count;
    bool async;
    bool verbose;
    bool current_style;
    bool help;
} wk_image_options;

/* argv ends with a NULL. The lists live in arena. */
WK_NODISCARD wk_error *wk_image_options_parse(int argc, char **argv, wk_arena *arena,
                                              wk_image_options *out);
void wk_image_options_describe(FILE *out);

/* The same for ensemble_image_client, whose model's name may be NULL. */
WK_NODISCARD wk_error *wk_ensemble_options_parse(char **argv, wk_arena *arena,
                                                 wk_image_options *out);
void wk_ensemble_options_describe(FILE *out);

/* ---- The model ---- */

typedef struct {
    const char *input; /* both borrowed from the metadata */
    const char *output;
    int64_t dims[4]; /* of a whole request */
    size_t rank;
    wk_image_recipe recipe;
} wk_image_model;

/* Works out what the model wants, or says why it is no classifier that the options suit. */
WK_NODISCARD wk_error *wk_image_model_init(wk_image_model *model, const wk_image_options *options,
                                           const Inference__ModelMetadataResponse *metadata,
                                           const Inference__ModelConfig *config);

/* ---- The files ---- */

/* Start with {.options = ..., .recipe = ...}. Holds one folder's names and one file at a time. */
typedef struct {
    const wk_image_options *options;
    const wk_image_recipe *recipe; /* NULL to leave the files undecoded */
    size_t failures;               /* files that were reported on stderr as errors */

    size_t next_path;
    const char *folder;
    struct dirent **entries;
    int entry_count;
    int next_entry;
    wk_buf path;
    wk_buf content;
} wk_image_files;

/* Writes the next good image's tensor, and returns its path, which lasts until the next call.
 * So does its content. NULL after the last. */
const char *wk_image_files_next(wk_image_files *files, void *tensor);

/* What to say at the end, if a file failed or there was none. */
WK_NODISCARD wk_error *wk_image_files_summary(const wk_image_files *files, bool any_sent);
void wk_image_files_fini(wk_image_files *files);

/* ---- Printing ---- */

/* Prints one request's results, after `heading` unless that is NULL. classes has the same number of
 * them for each path. */
WK_NODISCARD wk_error *wk_image_print_results(const wk_image_options *options, const char *heading,
                                              char *const *paths, uint32_t path_count,
                                              const wk_client_tensor *classes);
