/* compile.c: see compile.h. The compiler reads its job from one file in memory, and writes the plan
 * to another. In place of a plan it may leave its reason, as JSON, in a third. */
#include "nvtabular/compile.h"

#include "base/clock.h"
#include "base/file.h"
#include "config/json_tree.h"
#include "nvtabular/cache.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#define PATIENCE_S 3600
#define MAX_REASON_SIZE (1 << 20)

/* In the order of whelk_nvtabular/__main__.py. */
enum {
    JOB,
    PLAN,
    REASON,
    FILE_COUNT
};

typedef struct {
    const wk_hosted_model *model;
    const char *workflow;
    char *package;
    char *text; /* what of the config a plan depends on */
    wk_digest key;
    int files[FILE_COUNT];
    wk_py_environment *environment;
    wk_py_child *child;
} job;

static char *describe(const json_t *config)
{
    static const char *const members[] = {"max_batch_size", "input", "output", "parameters"};
    json_t *part = json_object();
    bool failed = !part;
    for (size_t i = 0; !failed && i < WK_COUNT_OF(members); i++) {
        json_t *member = json_object_get(config, members[i]);
        failed = member && json_object_set(part, members[i], member) != 0;
    }
    char *text = failed ? NULL : json_dumps(part, JSON_COMPACT | JSON_SORT_KEYS);
    json_decref(part);
    return text;
}

static wk_error *open_environment(job *self, const wk_nvt_compiler *compiler)
{
    int parent_size = (int)(wk_path_name(compiler->folder) - compiler->folder);
    char *home = wk_strf("%.*spython", parent_size, compiler->folder);
    if (!home)
        return wk_error_no_memory();
    wk_error *err =
        wk_py_environment_open(self->model, &compiler->interpreters, home, &self->environment);
    free(home);
    if (!err)
        return NULL;
    wk_error *refusal =
        wk_errorf(WK_UNSUPPORTED, "compiling the workflow needs Python: %s", err->message);
    wk_error_free(err);
    return refusal;
}

static wk_error *start(job *self)
{
    for (size_t i = 0; i < FILE_COUNT; i++) {
        self->files[i] = memfd_create("whelk-nvtabular", MFD_CLOEXEC);
        if (self->files[i] < 0)
            return wk_errorf(WK_UNAVAILABLE, "cannot make a file in memory: %s", strerror(errno));
    }
    size_t size = strlen(self->text);
    if (pwrite(self->files[JOB], self->text, size, 0) != (ssize_t)size)
        return wk_error_no_memory();
    char key[2 * sizeof self->key + 1];
    (void)snprintf(key, sizeof key, "%016" PRIx64 "%016" PRIx64, self->key.words[1],
                   self->key.words[0]);
    char *arguments[] = {self->package, (char *)self->workflow, key, NULL};
    wk_py_command command = {
        .arguments = arguments, .files = self->files, .file_count = FILE_COUNT};
    return wk_py_environment_run(self->environment, &command, &self->child);
}

static wk_error *explain(const job *self, const char *fate)
{
    wk_buf text = {0};
    json_t *reason = NULL;
    lseek(self->files[REASON], 0, SEEK_SET);
    wk_error *err = wk_file_read_open(self->files[REASON], "its reason", MAX_REASON_SIZE, &text);
    wk_error_free(err ? err : wk_json_parse(wk_buf_str(&text), &reason));
    if (reason)
        err = wk_errorf(json_is_true(json_object_get(reason, "damaged")) ? WK_INVALID_ARG
                                                                         : WK_UNSUPPORTED,
                        "%s", wk_json_text(reason, "message"));
    else
        err = wk_errorf(WK_UNSUPPORTED,
                        "the workflow's compiler %s (what it printed is in the server's output)",
                        fate);
    json_decref(reason);
    wk_buf_fini(&text);
    return err;
}

static wk_error *run(job *self, const wk_nvt_compiler *compiler, wk_nvt_plan *plan)
{
    WK_TRY(open_environment(self, compiler));
    WK_TRY(start(self));
    const char *fate = wk_py_child_await(self->child, wk_now_ns() + PATIENCE_S * WK_SECOND);
    if (!fate)
        return wk_errorf(WK_UNAVAILABLE, "the workflow was not compiled in %d s", PATIENCE_S);
    if (!wk_py_child_succeeded(self->child))
        return explain(self, fate);
    return wk_error_wrap(wk_nvt_plan_read(plan, self->files[PLAN], self->key), "the new plan");
}

/* A workflow that was replaced while it was compiled must not be remembered under the old key. */
static bool is_unchanged(const job *self)
{
    wk_digest key = {0};
    wk_error *err = wk_nvt_cache_key(self->text, self->workflow, self->package, &key);
    bool is_same = !err && memcmp(&key, &self->key, sizeof key) == 0;
    wk_error_free(err);
    return is_same;
}

static wk_error *get_plan(job *self, const wk_nvt_compiler *compiler, wk_nvt_plan *plan)
{
    const char *name = self->model->name;
    const char *cache = compiler->cache_folder;
    uint64_t start_ns = wk_now_ns();
    if (!wk_path_is_folder(self->package))
        return wk_errorf(WK_UNSUPPORTED,
                         "'%s' is missing. Copy or link whelk's whole backends/nvtabular",
                         self->package);
    if (cache)
        WK_TRY(wk_nvt_cache_key(self->text, self->workflow, self->package, &self->key));
    bool is_cached = cache && wk_nvt_cache_get(cache, self->key, name, plan);
    if (!is_cached)
        WK_TRY(run(self, compiler, plan));
    if (!is_cached && cache && plan->is_self_contained && is_unchanged(self))
        wk_nvt_cache_put(cache, self->key, name, plan);
    WK_HOST_LOG(
        INFO, "model '%s': its workflow from %s runs as a plan of %zu bytes, %s in %" PRIu64 " ms",
        name, plan->origin, plan->bytes.len, is_cached ? "read from the cache" : "compiled",
        (wk_now_ns() - start_ns) / 1000000);
    return NULL;
}

wk_error *wk_nvt_compile(const wk_nvt_compiler *compiler, const wk_hosted_model *model,
                         const char *workflow, wk_nvt_plan *plan)
{
    job self = {.model = model,
                .workflow = workflow,
                .package = wk_strf("%s/whelk_nvtabular", compiler->folder),
                .text = describe(model->config),
                .files = {-1, -1, -1}};
    wk_error *err =
        self.package && self.text ? get_plan(&self, compiler, plan) : wk_error_no_memory();
    wk_py_child_free(self.child);
    wk_py_environment_close(self.environment);
    for (size_t i = 0; i < FILE_COUNT; i++)
        if (self.files[i] >= 0)
            close(self.files[i]);
    free(self.text);
    free(self.package);
    return err;
}
