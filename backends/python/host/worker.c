/* worker.c: see worker.h. */
#include "python/host/worker.h"

#include "base/clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

/* For a worker that has closed its line, or has finalized, to exit by itself. */
#define GRACE_NS (2 * WK_SECOND)
#define LOOK_NS (10 * WK_MS)

/* In the order of whelk_worker/line.py. */
enum {
    LINE_SOCKET,
    LINE_MEMORY,
    PROBE_SOCKET,
    PROBE_MEMORY,
    DOOR,
    FILE_COUNT,
};

/* A process that the worker forked may still hold their other ends. */
static void cut_lines(void *argument)
{
    wk_py_worker *worker = argument;
    wk_py_line_cut(&worker->line);
    wk_py_line_cut(&worker->probe.line);
}

static wk_error *launch(wk_py_worker *worker, int *files)
{
    const wk_py_program *program = worker->program;
    WK_TRY(wk_py_clerks_new(&worker->desk, &files[DOOR], &worker->clerks));
    char *script = wk_strf("%s/whelk_worker", program->home);
    if (!script)
        return wk_error_no_memory();
    char *arguments[] = {script, (char *)program->name, NULL}; /* the name is for `ps` */
    wk_py_command command = {.arguments = arguments,
                             .files = files,
                             .file_count = FILE_COUNT,
                             .on_end = cut_lines,
                             .argument = worker};
    wk_error *err = wk_py_environment_run(program->environment, &command, &worker->child);
    free(script);
    return err;
}

wk_error *wk_py_worker_new(const wk_py_program *program, wk_py_worker **out)
{
    wk_py_worker *worker = *out = wk_zalloc(sizeof *worker);
    if (!worker)
        return wk_error_no_memory();
    worker->program = program;
    worker->name = program->name;
    wk_py_desk_init(&worker->desk, program->server, program->model);
    int files[FILE_COUNT] = {[DOOR] = -1};
    wk_error *err = wk_py_line_init(&worker->line, &files[LINE_SOCKET]);
    wk_error *probe_err = wk_py_probe_init(&worker->probe, &files[PROBE_SOCKET]);
    files[LINE_MEMORY] = worker->line.memory;
    files[PROBE_MEMORY] = worker->probe.line.memory;
    if (err)
        wk_error_free(probe_err);
    else
        err = probe_err ? probe_err : launch(worker, files);
    const int far_ends[] = {files[LINE_SOCKET], files[PROBE_SOCKET], files[DOOR]};
    for (size_t i = 0; i < WK_COUNT_OF(far_ends); i++)
        if (far_ends[i] >= 0)
            close(far_ends[i]);
    if (err) {
        wk_py_worker_free(worker);
        *out = NULL;
    }
    return err;
}

wk_error *wk_py_worker_check_alive(const wk_py_worker *worker)
{
    const char *fate = wk_py_child_await(worker->child, 0);
    if (!fate)
        return NULL;
    return wk_errorf(WK_INTERNAL, "Stub process '%s' is not healthy. The Python worker (%s) %s",
                     worker->name, wk_py_environment_interpreter(worker->program->environment),
                     worker->has_babbled ? "sent a damaged message, and was killed" : fate);
}

wk_error *wk_py_worker_silence(wk_py_worker *worker)
{
    worker->has_babbled = true;
    wk_py_child_kill(worker->child);
    wk_py_child_await(worker->child, WK_NEVER);
    return wk_py_worker_check_alive(worker);
}

static void see_out(wk_py_worker *worker)
{
    if (!wk_py_child_await(worker->child, wk_now_ns() + GRACE_NS))
        wk_py_child_kill(worker->child);
    wk_py_child_await(worker->child, WK_NEVER);
}

static void hear_last_words(wk_py_worker *worker)
{
    wk_py_message answer = {0};
    wk_error *err = NULL;
    if (wk_py_line_receive(&worker->line, &answer)) {
        err = wk_py_message_error(&answer);
    } else if (wk_py_line_was_taken(&worker->line)) {
        see_out(worker);
        err = wk_py_worker_check_alive(worker);
    }
    if (err)
        WK_HOST_LOG(ERROR, "'%s' failed to finalize: %s", worker->name, err->message);
    wk_error_free(err);
}

/* The server waits for a model's senders, but not for those of an instance that it takes away. */
static void await_senders(wk_py_worker *worker, int timeout_s)
{
    uint64_t deadline_ns = wk_now_ns() + (uint64_t)timeout_s * WK_SECOND;
    while (wk_py_tickets_count(&worker->desk.tickets).awaited && wk_now_ns() < deadline_ns &&
           !wk_py_child_await(worker->child, wk_now_ns() + LOOK_NS))
        continue;
}

void wk_py_worker_end(wk_py_worker *worker)
{
    int timeout_s = worker->program->settings->exit_timeout_s;
    await_senders(worker, timeout_s);
    if (wk_py_child_await(worker->child, 0))
        return;
    wk_py_line_clear(&worker->line);
    worker->was_dismissed = wk_py_line_send(&worker->line, WK_PY_FINALIZE);
    if (!worker->was_dismissed ||
        wk_py_line_await(&worker->line, wk_now_ns() + (uint64_t)timeout_s * WK_SECOND)) {
        hear_last_words(worker);
    } else {
        WK_HOST_LOG(WARN,
                    "'%s' did not finalize in %d s (stub-timeout-seconds), so its worker is killed",
                    worker->name, timeout_s);
        wk_py_child_kill(worker->child);
    }
    see_out(worker);
}

void wk_py_worker_free(wk_py_worker *worker)
{
    if (!worker)
        return;
    if (worker->child) {
        wk_py_worker_end(worker);
        wk_error *err =
            worker->was_dismissed
                ? wk_errorf(WK_UNAVAILABLE, "'%s' was unloaded before it had finished this request",
                            worker->name)
                : wk_py_worker_check_alive(worker);
        wk_py_tickets_fail_all(&worker->desk.tickets, err);
        wk_error_free(err);
    }
    wk_py_desk_close(&worker->desk);
    wk_py_clerks_free(worker->clerks);
    wk_py_child_free(worker->child);
    wk_py_desk_fini(&worker->desk);
    wk_py_probe_fini(&worker->probe);
    wk_py_line_fini(&worker->line);
    free(worker->engine);
    free(worker);
}

wk_error *wk_py_worker_ask(wk_py_worker *worker, wk_py_kind kind, wk_py_message *answer)
{
    wk_py_line *line = &worker->line;
    wk_py_message heard = {0};
    WK_TRY(wk_py_line_check(line));
    bool has_answer = wk_py_line_send(line, kind) && wk_py_line_receive(line, &heard);
    if (has_answer && heard.kind <= WK_PY_FAILED && wk_py_line_was_taken(line)) {
        *answer = heard;
        return wk_py_message_error(answer);
    }
    if (has_answer || line->is_garbled)
        return wk_py_worker_silence(worker);
    see_out(worker);
    return wk_py_worker_check_alive(worker);
}

/* Takes the question's notes. The caller owns the answer's, which may be NULL. */
static wk_error *ask_with_notes(wk_py_worker *worker, wk_py_kind kind, json_t *notes, json_t **out)
{
    wk_py_message answer = {0};
    *out = NULL;
    wk_py_line_clear(&worker->line);
    wk_py_record_add_notes(&worker->line, notes);
    WK_TRY(wk_py_worker_ask(worker, kind, &answer));
    return wk_py_message_notes(&answer, out);
}

/* A path need not be UTF-8, so paths travel as the record's names. */
wk_error *wk_py_worker_import(wk_py_worker *worker)
{
    const wk_py_program *program = worker->program;
    if (worker->has_imported)
        return NULL;
    wk_buf paths = {0};
    wk_buf_addf(&paths, "%s%c%s%c", program->file, 0, program->model_file, 0);
    char notes[96];
    snprintf(notes, sizeof notes, "{\"niceness\":%d,\"call_threads\":%d}", program->niceness,
             program->settings->call_threads);
    wk_py_line_clear(&worker->line);
    wk_py_record_add(&worker->line,
                     &(wk_py_record){.names = wk_buf_str(&paths), .notes = wk_str_of(notes)});
    bool has_memory = !paths.failed;
    wk_buf_fini(&paths);
    if (!has_memory)
        return wk_error_no_memory();

    wk_py_message answer = {0};
    json_t *said;
    WK_TRY(wk_py_worker_ask(worker, WK_PY_IMPORT, &answer));
    WK_TRY(wk_py_message_notes(&answer, &said));
    worker->engine = strdup(wk_json_text(said, "engine"));
    json_decref(said);
    worker->has_imported = true;
    return worker->engine ? NULL : wk_error_no_memory();
}

static wk_error *set_config(TRITONBACKEND_Model *model, const char *text)
{
    TRITONSERVER_Message *message = NULL;
    WK_TRY_HOST(TRITONSERVER_MessageNewFromSerializedJson(&message, text, strlen(text)));
    wk_error *err = wk_from_host(TRITONBACKEND_ModelSetConfig(model, 1, message));
    wk_host_log_failure(TRITONSERVER_MessageDelete(message), "delete a message");
    return err;
}

wk_error *wk_py_worker_complete_config(wk_py_worker *worker)
{
    json_t *config;
    json_t *said;
    WK_TRY(wk_py_worker_import(worker));
    WK_TRY(wk_py_program_config(worker->program, &config));
    WK_TRY(
        ask_with_notes(worker, WK_PY_COMPLETE_CONFIG, json_pack("{so}", "config", config), &said));
    const char *completed = wk_json_text(said, "config");
    wk_error *err = *completed ? set_config(worker->program->model, completed) : NULL;
    json_decref(said);
    return err;
}

/* The `args` of initialize(). */
static wk_error *describe_instance(wk_py_worker *worker, TRITONBACKEND_ModelInstance *instance,
                                   json_t **out)
{
    const wk_py_program *program = worker->program;
    TRITONSERVER_InstanceGroupKind kind;
    TRITONBACKEND_ArtifactType artifact_type;
    const char *folder = NULL;
    int32_t device = 0;
    uint64_t version = 0;
    json_t *config;
    WK_TRY_HOST(TRITONBACKEND_ModelInstanceKind(instance, &kind));
    WK_TRY_HOST(TRITONBACKEND_ModelInstanceDeviceId(instance, &device));
    WK_TRY_HOST(TRITONBACKEND_ModelRepository(program->model, &artifact_type, &folder));
    WK_TRY_HOST(TRITONBACKEND_ModelVersion(program->model, &version));
    WK_TRY(wk_py_program_config(program, &config));
    *out = json_pack("{so ss so ss ss ss so}", "model_config", config, "model_name", program->name,
                     "model_version", json_sprintf("%" PRIu64, version), "model_repository", folder,
                     "model_instance_name", worker->name, "model_instance_kind",
                     TRITONSERVER_InstanceGroupKindString(kind), "model_instance_device_id",
                     json_sprintf("%" PRId32, device));
    return *out ? NULL
                : wk_errorf(WK_INVALID_ARG, "the path of a Python model must be UTF-8: '%s'",
                            folder);
}

wk_error *wk_py_worker_initialize(wk_py_worker *worker, TRITONBACKEND_ModelInstance *instance)
{
    json_t *arguments = NULL;
    json_t *said;
    worker->desk.instance = instance;
    WK_TRY_HOST(TRITONBACKEND_ModelInstanceName(instance, &worker->name));
    WK_TRY(wk_py_worker_import(worker));
    WK_TRY(describe_instance(worker, instance, &arguments));
    WK_TRY(ask_with_notes(worker, WK_PY_INITIALIZE, arguments, &said));
    worker->has_readiness_check = json_is_true(json_object_get(said, "has_is_ready"));
    json_decref(said);
    return NULL;
}
