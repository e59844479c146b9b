/* model.h: a model as the server presents it to a backend. For use while the model loads. */
#pragma once

#include "kit/host.h"

#include <jansson.h>
#include <string.h>

typedef struct {
    TRITONBACKEND_Model *handle;
    const char *name;   /* borrowed from the server */
    const char *folder; /* borrowed from the server; holds the version folders */
    char *version_folder;
    uint64_t version;
    json_t *config;
} wk_hosted_model;

/* *model starts zeroed. Call wk_hosted_model_fini also after a failure. */
WK_NODISCARD wk_error *wk_hosted_model_init(wk_hosted_model *model, TRITONBACKEND_Model *handle);
void wk_hosted_model_fini(wk_hosted_model *model);

/* Replaces the config with the server's. */
WK_NODISCARD wk_error *wk_hosted_model_read_config(wk_hosted_model *model);

/* Gives the edited config to the server, and replaces it with what the server made of it. */
WK_NODISCARD wk_error *wk_hosted_model_set_config(wk_hosted_model *model);

/* The GPUs that the model's instances will be on: bit N stands for GPU N. */
uint64_t wk_hosted_model_gpus(const wk_hosted_model *model);

/* Has whelk put the instances on the CPU instead, and reads the config again. Triton cannot, so
 * there it only warns. */
WK_NODISCARD wk_error *wk_hosted_model_decline_gpus(wk_hosted_model *model, const char *reason);

/* WHELK_ModelSetEngine and WHELK_ModelAllowAnyThread, or nothing in Triton, which lacks them. */
WK_NODISCARD wk_error *wk_hosted_model_set_engine(const wk_hosted_model *model, const char *engine);
WK_NODISCARD wk_error *wk_hosted_model_allow_any_thread(const wk_hosted_model *model);

/* For a model whose instances are only scratch memory, and may be made on several threads at once.
 * Whether the server may then make one for each event loop. */
bool wk_hosted_model_allow_extra_instances(const wk_hosted_model *model);

/* The path of default_model_filename, or else of usual_name, in the version's folder. If that is
 * a folder, the path of usual_name inside it. The caller frees *path. */
WK_NODISCARD wk_error *wk_hosted_model_file(const wk_hosted_model *model, const char *usual_name,
                                            char **path);

/* Borrows the message. The caller owns *out. */
WK_NODISCARD wk_error *wk_host_read_json(TRITONSERVER_Message *message, json_t **out);

/* A member of an object, or "" or 0 if there is none. Both accept a NULL object. */
static inline const char *wk_json_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static inline int64_t wk_json_number(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

/* The first object of a list whose `key` is `text`, or NULL. Accepts a NULL list. */
static inline json_t *wk_json_find(const json_t *list, const char *key, const char *text)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (strcmp(wk_json_text(json_array_get(list, i), key), text) == 0)
            return json_array_get(list, i);
    return NULL;
}
