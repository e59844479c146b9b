/* restore.c: see restore.h. The field numbers are those of meta_graph.proto and saver.proto. */
#include "tensorflow/restore.h"

#include "base/file.h"
#include "tensorflow/message.h"
#include "tensorflow/tensors.h"

enum {
    SAVED_SAVER = 3,
    SAVED_COLLECTIONS = 4,
    SAVED_ASSETS = 6
};
enum {
    SAVER_PATH_TENSOR = 1,
    SAVER_RESTORE_NODE = 3
};
enum {
    ASSET_INFO = 1,
    ASSET_FILE = 2
};
enum {
    COLLECTION_NODES = 1,
    COLLECTION_ANYS = 5,
    LIST_ITEM = 1,
    ANY_VALUE = 2
};

/* The paths that the graph is fed. */
typedef struct {
    const wk_tf_session *session;
    const char *folder;
    wk_tf_output *tensors;
    TF_Tensor **values;
    size_t count;
} feeds;

static wk_error *feed(feeds *self, wk_str tensor, const char *subfolder, wk_str file)
{
    if (!wk_tf_session_tensor(self->session, tensor, &self->tensors[self->count]))
        return wk_errorf(WK_INVALID_ARG, "the graph has no tensor '%.*s'", WK_STR_ARG(tensor));
    uint32_t length = 0;
    wk_buf path = {0};
    wk_buf_add(&path, &length, sizeof length);
    wk_buf_addf(&path, "%s/%s/%.*s", self->folder, subfolder, (int)file.len, file.ptr);
    wk_error *err = path.failed ? wk_error_no_memory() : NULL;
    if (!err) {
        length = (uint32_t)(path.len - sizeof length);
        memcpy(path.ptr, &length, sizeof length);
        err = wk_tf_tensor_new(WK_TYPE_BYTES, &(wk_tensor){.data = path.ptr, .size = path.len},
                               false, &self->values[self->count]);
    }
    wk_buf_fini(&path);
    self->count += !err;
    return err;
}

static wk_error *feed_asset(feeds *self, wk_str asset)
{
    return feed(self, wk_tf_field(wk_tf_field(asset, ASSET_INFO), WK_TF_INFO_NAME), "assets",
                wk_tf_field(asset, ASSET_FILE));
}

static wk_error *run_node(const feeds *self, size_t count, wk_str name)
{
    const TF_Operation *node = wk_tf_session_node(self->session, name);
    if (!node)
        return wk_errorf(WK_INVALID_ARG, "the graph has no node '%.*s'", WK_STR_ARG(name));
    TF_Status *status = wk_tf.NewStatus();
    wk_tf.SessionRun(self->session->handle, NULL, self->tensors, self->values, (int)count, NULL,
                     NULL, 0, &node, 1, NULL, status);
    wk_error *err = wk_tf_check(status);
    wk_tf.DeleteStatus(status);
    return err;
}

/* Empty if there is none. TensorFlow 1 kept it in one of two collections. */
static wk_str init_node(wk_str meta)
{
    static const char *const collections[] = {"saved_model_main_op", "legacy_init_op"};
    wk_str signature = wk_tf_look_up(meta, WK_TF_SAVED_SIGNATURES, WK_TF_INIT_SIGNATURE);
    wk_str name = wk_tf_field(
        wk_tf_look_up(signature, WK_TF_SIGNATURE_OUTPUTS, WK_TF_INIT_SIGNATURE), WK_TF_INFO_NAME);
    for (size_t i = 0; i < WK_COUNT_OF(collections) && !name.len; i++) {
        wk_str collection = wk_tf_look_up(meta, SAVED_COLLECTIONS, collections[i]);
        name = wk_tf_field(wk_tf_field(collection, COLLECTION_NODES), LIST_ITEM);
    }
    return name;
}

static wk_error *restore(feeds *self, wk_str meta, wk_str old_assets)
{
    for (wk_str rest = meta, asset; wk_proto_take_bytes(&rest, SAVED_ASSETS, &asset);)
        WK_TRY(feed_asset(self, asset));
    if (self->count == 0)
        for (wk_str any; wk_proto_take_bytes(&old_assets, LIST_ITEM, &any);)
            WK_TRY(feed_asset(self, wk_tf_field(any, ANY_VALUE)));
    size_t assets = self->count;

    char *index = wk_strf("%s/variables/variables.index", self->folder);
    if (!index)
        return wk_error_no_memory();
    wk_str saver = wk_path_exists(index) ? wk_tf_field(meta, SAVED_SAVER) : WK_STR("");
    free(index);
    if (saver.len) {
        WK_TRY(feed(self, wk_tf_field(saver, SAVER_PATH_TENSOR), "variables", WK_STR("variables")));
        WK_TRY(run_node(self, self->count, wk_tf_field(saver, SAVER_RESTORE_NODE)));
    }
    wk_str init = init_node(meta);
    return init.len ? run_node(self, assets, init) : NULL;
}

wk_error *wk_tf_restore(const wk_tf_session *session, const char *folder, wk_str meta_graph)
{
    wk_str old_assets = wk_tf_field(
        wk_tf_look_up(meta_graph, SAVED_COLLECTIONS, "saved_model_assets"), COLLECTION_ANYS);
    size_t most = wk_tf_count(meta_graph, SAVED_ASSETS) + wk_tf_count(old_assets, LIST_ITEM) + 1;
    feeds self = {session, folder, calloc(most, sizeof(wk_tf_output)),
                  calloc(most, sizeof(TF_Tensor *)), 0};
    wk_error *err =
        self.tensors && self.values ? restore(&self, meta_graph, old_assets) : wk_error_no_memory();
    for (size_t i = 0; i < self.count; i++)
        wk_tf.DeleteTensor(self.values[i]);
    free(self.tensors);
    free(self.values);
    return err;
}
