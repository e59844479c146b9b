/* control_test.c: what only an embedding program can ask of model control, and races in it. */
#include "embed.h"

#include "base/buf.h"
#include "base/file.h"
#include "base/thread.h"

#include <stdio.h>

#define PORTS                                                                                      \
    "input { name: 'x' data_type: TYPE_INT32 dims: 1 } "                                           \
    "output { name: 'y' data_type: TYPE_INT32 dims: 2 } "
#define AS_JSON                                                                                    \
    "{\"backend\":\"probe\",\"max_batch_size\":8,"                                                 \
    "\"input\":[{\"name\":\"x\",\"data_type\":\"TYPE_INT32\",\"dims\":[1]}],"                      \
    "\"output\":[{\"name\":\"y\",\"data_type\":\"TYPE_INT32\",\"dims\":[2]}]}"
#define ROUNDS 100

static TRITONSERVER_Server *start(TRITONSERVER_ModelControlMode mode)
{
    TRITONSERVER_ServerOptions *options = embed_options("");
    scratch_write("e/config.pbtxt",
                  "platform: 'ensemble' max_batch_size: 8 " PORTS
                  "ensemble_scheduling { step { model_name: 'm' model_version: -1 "
                  "input_map { key: 'x' value: 'x' } "
                  "output_map { key: 'y' value: 'y' } } }");
    scratch_write("e/1/empty", "");
    must(TRITONSERVER_ServerOptionsSetModelControlMode(options, mode));
    must(TRITONSERVER_ServerOptionsSetLogError(options, false));
    TRITONSERVER_Server *server;
    assert_api_ok(TRITONSERVER_ServerNew(&server, options));
    must(TRITONSERVER_ServerOptionsDelete(options));
    return server;
}

static bool is_ready(TRITONSERVER_Server *server, const char *name, int64_t version)
{
    bool ready;
    must(TRITONSERVER_ServerModelIsReady(server, name, version, &ready));
    return ready;
}

static bool is_indexed(TRITONSERVER_Server *server, const char *part)
{
    TRITONSERVER_Message *index;
    const char *json;
    size_t size;
    must(TRITONSERVER_ServerModelIndex(server, 0, &index));
    must(TRITONSERVER_MessageSerializeToJson(index, &json, &size));
    bool is_found = memmem(json, size, part, strlen(part));
    must(TRITONSERVER_MessageDelete(index));
    return is_found;
}

static TRITONSERVER_Error *register_as(TRITONSERVER_Server *server, const char *repository,
                                       const char *folder, const char *name)
{
    char *path = wk_strf("%s/%s", scratch_folder(), repository);
    TRITONSERVER_Parameter *mapping =
        TRITONSERVER_ParameterNew(folder, TRITONSERVER_PARAMETER_STRING, name);
    TRITONSERVER_Error *err = TRITONSERVER_ServerRegisterModelRepository(
        server, path, (const TRITONSERVER_Parameter *[]){mapping}, 1);
    TRITONSERVER_ParameterDelete(mapping);
    free(path);
    return err;
}

static void a_repository_comes_and_goes(void **state)
{
    (void)state;
    scratch_write(".extra/model/config.pbtxt", "name: 'model' backend: 'probe' " PORTS);
    scratch_write(".extra/model/1/empty", "");
    scratch_write(".extra/plain/config.pbtxt", "backend: 'probe' " PORTS);
    scratch_write(".extra/plain/1/empty", "");
    scratch_write(".other/empty", "");
    TRITONSERVER_Server *server = start(TRITONSERVER_MODEL_CONTROL_EXPLICIT);
    assert_api_error(register_as(server, ".absent", "model", "n"), WK_INVALID_ARG, "not found");
    assert_api_error(register_as(server, ".extra", "../m", "n"), WK_INVALID_ARG, "traversal");
    assert_api_ok(register_as(server, ".extra", "model", "renamed"));
    assert_api_error(register_as(server, ".extra/", "model", "n"), WK_ALREADY_EXISTS, "already");
    assert_api_error(register_as(server, ".other", "a", "renamed"), WK_ALREADY_EXISTS, "conflict");

    assert_true(is_indexed(server, "{\"name\":\"plain\"},{\"name\":\"renamed\"}"));
    assert_api_error(TRITONSERVER_ServerLoadModel(server, "model"), WK_INVALID_ARG, "not found");
    assert_api_ok(TRITONSERVER_ServerLoadModel(server, "renamed"));

    char *path = wk_strf("%s/.extra", scratch_folder());
    assert_api_ok(TRITONSERVER_ServerUnregisterModelRepository(server, path));
    assert_api_error(TRITONSERVER_ServerUnregisterModelRepository(server, path), WK_INVALID_ARG,
                     "repository not found");
    free(path);
    assert_true(is_ready(server, "renamed", 1));
    assert_false(is_indexed(server, "plain"));
    assert_api_error(TRITONSERVER_ServerLoadModel(server, "plain"), WK_INVALID_ARG, "not found");
    assert_api_ok(register_as(server, ".other", "a", "renamed"));
    assert_api_error(TRITONSERVER_ServerPollModelRepository(server), WK_UNAVAILABLE, "disabled");
    assert_api_ok(TRITONSERVER_ServerDelete(server));
}

static sem_t model_gone;

static TRITONSERVER_Error *note_model_gone(char letter, void *subject)
{
    (void)subject;
    if (letter == 'm')
        sem_post(&model_gone);
    return NULL;
}

static void a_poll_returns_when_it_is_done(void **state)
{
    (void)state;
    TRITONSERVER_Server *server = start(TRITONSERVER_MODEL_CONTROL_POLL);
    assert_api_error(register_as(server, "", "m", "n"), WK_UNSUPPORTED, "not EXPLICIT");
    assert_api_ok(TRITONSERVER_ServerPollModelRepository(server));
    assert_string_equal(probe.stages, "BMI");

    /* A failure that no file explains is tried again after one poll, then two, then four. */
    scratch_write("m/1/more", "");
    probe_reset(NULL);
    probe.failing_stage = 'M';
    for (int i = 0; i < 7; i++)
        assert_api_ok(TRITONSERVER_ServerPollModelRepository(server));
    assert_string_equal(probe.stages, "MmMmMm");
    assert_true(is_ready(server, "m", 1) && is_ready(server, "e", 1));
    probe.failing_stage = 0;
    sem_init(&model_gone, 0, 0);
    probe.on_stage = note_model_gone;
    assert_api_ok(TRITONSERVER_ServerPollModelRepository(server));
    await(&model_gone); /* the one that was replaced, or both might be finalized at once */
    assert_api_ok(WHELK_ServerBeginPoll(server));
    assert_api_ok(TRITONSERVER_ServerDelete(server));
    assert_string_equal(probe.stages, "MmMmMmMIimimb");
}

static TRITONSERVER_Error *upload(TRITONSERVER_Server *server)
{
    TRITONSERVER_Parameter *config =
        TRITONSERVER_ParameterNew("config", TRITONSERVER_PARAMETER_STRING, AS_JSON);
    TRITONSERVER_Parameter *file = TRITONSERVER_ParameterBytesNew("file:1/empty", "", 0);
    TRITONSERVER_Error *err =
        config && file ? TRITONSERVER_ServerLoadModelWithParameters(
                             server, "m", (const TRITONSERVER_Parameter *[]){config, file}, 2)
                       : (TRITONSERVER_Error *)wk_error_no_memory();
    TRITONSERVER_ParameterDelete(file);
    TRITONSERVER_ParameterDelete(config);
    return err;
}

static void assert_no_temporary_folder(void)
{
    wk_listing left;
    assert_ok(wk_folder_list(getenv("TMPDIR"), &left));
    assert_int_equal(left.count, 0);
    wk_listing_fini(&left);
}

static void each_allocation_of_a_reload_may_fail(void **state)
{
    (void)state;
    TRITONSERVER_Server *server = start(TRITONSERVER_MODEL_CONTROL_EXPLICIT);
    size_t index = 0;
    for (bool reached = true; reached; index++) {
        assert_api_ok(TRITONSERVER_ServerLoadModel(server, "m"));
        assert_api_ok(TRITONSERVER_ServerLoadModel(server, "e"));
        fail_allocation(index);
        TRITONSERVER_Error *err = upload(server);
        reached = allocation_failed();
        if (err)
            assert_non_null(strstr(TRITONSERVER_ErrorMessage(err), "out of memory"));
        assert_true(reached || !err);
        TRITONSERVER_ErrorDelete(err);
        assert_true(is_ready(server, "m", 1) && is_ready(server, "e", 1));
    }
    assert_true(index > 30);
    assert_api_ok(TRITONSERVER_ServerDelete(server));
    assert_no_temporary_folder();
}

typedef struct {
    TRITONSERVER_Server *server;
    pthread_t thread;
    unsigned seed;
} racer;

static void infer_if_there(TRITONSERVER_Server *server)
{
    call one;
    TRITONSERVER_Error *absence = call_init(&one, server, 1);
    if (!absence) {
        must(call_submit(&one));
        must(call_await(&one));
    }
    TRITONSERVER_ErrorDelete(absence);
    call_fini(&one);
}

static void *race(void *argument)
{
    racer *self = argument;
    TRITONSERVER_Server *server = self->server;
    for (int round = 0; round < ROUNDS; round++) {
        int move = rand_r(&self->seed) % 6;
        if (move < 2)
            must(TRITONSERVER_ServerLoadModel(server, move ? "e" : "m"));
        else if (move == 2)
            must(upload(server));
        else if (move == 3)
            must(TRITONSERVER_ServerUnloadModel(server, "m"));
        else if (move == 4)
            must(TRITONSERVER_ServerUnloadModelAndDependents(server, "e"));
        else
            is_indexed(server, "m");
        infer_if_there(server);
    }
    return NULL;
}

static void loads_and_unloads_of_one_model_may_race(void **state)
{
    (void)state;
    TRITONSERVER_Server *server = start(TRITONSERVER_MODEL_CONTROL_EXPLICIT);
    racer racers[4];
    for (unsigned i = 0; i < WK_COUNT_OF(racers); i++) {
        racers[i] = (racer){.server = server, .seed = i};
        assert_ok(wk_thread_start(&racers[i].thread, "racer", race, &racers[i]));
    }
    for (unsigned i = 0; i < WK_COUNT_OF(racers); i++)
        pthread_join(racers[i].thread, NULL);
    assert_true(is_ready(server, "m", 1) || !is_ready(server, "e", 1));
    assert_api_ok(TRITONSERVER_ServerStop(server));
    assert_api_error(TRITONSERVER_ServerLoadModel(server, "m"), WK_UNAVAILABLE, "not ready");
    assert_api_ok(TRITONSERVER_ServerDelete(server));
    assert_no_temporary_folder();
}

static int choose_temporary_folder(void **state)
{
    (void)state;
    scratch_write(".temporary/.keep", "");
    char *folder = wk_strf("%s/.temporary", scratch_folder());
    int status = setenv("TMPDIR", folder, 1);
    free(folder);
    return status;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_repository_comes_and_goes, probe_reset),
        cmocka_unit_test_setup(a_poll_returns_when_it_is_done, probe_reset),
        cmocka_unit_test_setup(each_allocation_of_a_reload_may_fail, probe_reset),
        cmocka_unit_test_setup(loads_and_unloads_of_one_model_may_race, probe_reset),
    };
    return cmocka_run_group_tests(tests, choose_temporary_folder, NULL);
}
