/* loading_test.c: what a backend and an agent learn and decide while a model loads. */
#include "embed.h"

#include "base/file.h"

static TRITONBACKEND_ModelInstance *instances[8];
static size_t instance_count;

static TRITONSERVER_Error *note_instance(char letter, void *subject)
{
    if (letter == 'I')
        instances[instance_count++] = subject;
    return NULL;
}

static int setup(void **state)
{
    probe_reset(state);
    instance_count = 0;
    probe.on_stage = note_instance;
    return 0;
}

static TRITONBACKEND_Model *the_model(void)
{
    TRITONBACKEND_Model *model;
    must(TRITONBACKEND_ModelInstanceModel(instances[0], &model));
    return model;
}

static const char *text_of(TRITONSERVER_Message *message)
{
    const char *text;
    must(TRITONSERVER_MessageSerializeToJson(message, &text, &(size_t){0}));
    return text;
}

static void a_backend_has_its_folder_settings_and_policy(void **state)
{
    (void)state;
    TRITONSERVER_ServerOptions *options = embed_options("");
    must(TRITONSERVER_ServerOptionsSetBackendConfig(options, "", "both", "general"));
    must(TRITONSERVER_ServerOptionsSetBackendConfig(options, "probe", "both", "own"));
    must(TRITONSERVER_ServerOptionsSetBackendConfig(options, "", "all", "general"));
    must(TRITONSERVER_ServerOptionsSetBackendConfig(options, "other", "foreign", "no"));
    TRITONSERVER_Server *server = embed_start_with(options);
    TRITONBACKEND_Backend *backend;
    TRITONSERVER_Message *config;
    must(TRITONBACKEND_ModelBackend(the_model(), &backend));
    must(TRITONBACKEND_BackendConfig(backend, &config));
    assert_non_null(strstr(text_of(config), "\"4\",\"both\":\"own\",\"all\":\"general\"}}"));

    TRITONBACKEND_ArtifactType type;
    const char *folder;
    must(TRITONBACKEND_BackendArtifacts(backend, &type, &folder));
    assert_int_equal(type, TRITONBACKEND_ARTIFACT_FILESYSTEM);
    assert_string_equal(folder, BUILD "/test-backends/probe");

    TRITONBACKEND_ExecutionPolicy policy;
    must(TRITONBACKEND_BackendExecutionPolicy(backend, &policy));
    assert_int_equal(policy, TRITONBACKEND_EXECUTION_BLOCKING);
    must(TRITONBACKEND_BackendSetExecutionPolicy(backend, TRITONBACKEND_EXECUTION_DEVICE_BLOCKING));
    must(TRITONBACKEND_BackendExecutionPolicy(backend, &policy));
    assert_int_equal(policy, TRITONBACKEND_EXECUTION_DEVICE_BLOCKING);
    assert_api_ok(TRITONSERVER_ServerDelete(server));
}

static void a_model_has_its_folder_version_and_state(void **state)
{
    TRITONSERVER_Server *server = embed_start("");
    TRITONBACKEND_ArtifactType type;
    const char *folder;
    uint64_t version;
    void *kept;
    bool completes;
    must(TRITONBACKEND_ModelRepository(the_model(), &type, &folder));
    assert_true(wk_str_starts(wk_str_of(folder), wk_str_of(scratch_folder())));
    assert_string_equal(wk_path_name(folder), "m");
    must(TRITONBACKEND_ModelVersion(the_model(), &version));
    assert_int_equal(version, 1);
    must(TRITONBACKEND_ModelAutoCompleteConfig(the_model(), &completes));
    assert_false(completes);
    must(TRITONBACKEND_ModelState(the_model(), &kept));
    assert_null(kept);
    must(TRITONBACKEND_ModelSetState(the_model(), (void *)state));
    must(TRITONBACKEND_ModelState(the_model(), &kept));
    assert_ptr_equal(kept, state);
    assert_api_ok(TRITONSERVER_ServerDelete(server));
}

static TRITONSERVER_Error *add_batcher(TRITONBACKEND_Model *model)
{
    static const char json[] =
        "{\"max_batch_size\":16,\"dynamic_batching\":{},"
        "\"input\":[{\"name\":\"x\",\"data_type\":\"TYPE_INT32\",\"dims\":[1]}],"
        "\"output\":[{\"name\":\"y\",\"data_type\":\"TYPE_INT32\",\"dims\":[2]}]}";
    TRITONSERVER_Message *config;
    must(TRITONSERVER_MessageNewFromSerializedJson(&config, json, strlen(json)));
    TRITONSERVER_Error *err = TRITONBACKEND_ModelSetConfig(model, 1, config);
    must(TRITONSERVER_MessageDelete(config));
    return err;
}

static TRITONSERVER_Error *complete(char letter, void *subject)
{
    bool completes = false;
    if (letter == 'M')
        must(TRITONBACKEND_ModelAutoCompleteConfig(subject, &completes));
    return completes ? add_batcher(subject) : note_instance(letter, subject);
}

static void a_backend_completes_a_config_only_while_it_initializes_the_model(void **state)
{
    (void)state;
    probe.on_stage = complete;
    TRITONSERVER_ServerOptions *options = embed_options("");
    must(TRITONSERVER_ServerOptionsSetStrictModelConfig(options, false));
    TRITONSERVER_Server *server = embed_start_with(options);
    TRITONSERVER_Message *config;
    must(TRITONSERVER_ServerModelConfig(server, "m", 1, 1, &config));
    assert_non_null(strstr(text_of(config), "\"max_batch_size\":16"));
    expect_message(config, "\"dynamic_batching\"");
    assert_api_error(add_batcher(the_model()), WK_UNAVAILABLE, "only in");
    assert_api_ok(TRITONSERVER_ServerDelete(server));
}

static void an_instance_has_the_traits_of_its_group(void **state)
{
    (void)state;
    TRITONSERVER_ServerOptions *options =
        embed_options("instance_group { kind: KIND_CPU } "
                      "instance_group { kind: KIND_MODEL passive: true host_policy: 'wide' }");
    assert_api_error(TRITONSERVER_ServerOptionsSetHostPolicy(options, "wide", "cores", "0"),
                     WK_UNSUPPORTED, "'cores'");
    must(TRITONSERVER_ServerOptionsSetHostPolicy(options, "wide", "cpu-cores", "0-1023"));
    TRITONSERVER_Server *server = embed_start_with(options);
    assert_int_equal(instance_count, 2);
    for (size_t i = 0; i < instance_count; i++) {
        TRITONSERVER_InstanceGroupKind kind;
        TRITONSERVER_Message *policy;
        bool is_passive;
        int32_t device = -1;
        must(TRITONBACKEND_ModelInstanceKind(instances[i], &kind));
        must(TRITONBACKEND_ModelInstanceIsPassive(instances[i], &is_passive));
        must(TRITONBACKEND_ModelInstanceDeviceId(instances[i], &device));
        must(TRITONBACKEND_ModelInstanceHostPolicy(instances[i], &policy));
        assert_int_equal(kind, i ? TRITONSERVER_INSTANCEGROUPKIND_MODEL
                                 : TRITONSERVER_INSTANCEGROUPKIND_CPU);
        assert_true(is_passive == i && device == 0);
        assert_string_equal(text_of(policy),
                            i ? "{\"wide\":{\"cpu-cores\":\"0-1023\"}}" : "{\"cpu\":{}}");
    }
    assert_api_ok(TRITONSERVER_ServerDelete(server));
}

static TRITONSERVER_Error *prefer_three(TRITONBACKEND_BackendAttribute *attributes)
{
    return TRITONBACKEND_BackendAttributeAddPreferredInstanceGroup(
        attributes, TRITONSERVER_INSTANCEGROUPKIND_CPU, 3, NULL, 0);
}

static void a_preferred_group_stands_in_for_a_missing_one(void **state)
{
    (void)state;
    probe.on_attributes = prefer_three;
    assert_api_ok(embed_refusal(embed_options("")));
    assert_int_equal(instance_count, 3);
    assert_api_ok(embed_refusal(embed_options("instance_group { kind: KIND_CPU count: 1 }")));
    assert_int_equal(instance_count, 4);
}

static bool was_made, was_removed;

static TRITONSERVER_Error *release_twice(TRITONREPOAGENT_Agent *agent,
                                         TRITONREPOAGENT_AgentModel *model)
{
    const char *folder;
    EMBED_TRY(TRITONREPOAGENT_ModelRepositoryLocationAcquire(
        agent, model, TRITONREPOAGENT_ARTIFACT_FILESYSTEM, &folder));
    char *path = strdup(folder);
    was_made = wk_path_is_folder(path);
    must(TRITONREPOAGENT_ModelRepositoryLocationRelease(agent, model, path));
    was_removed = wk_path_is_absent(path);
    TRITONSERVER_Error *err = TRITONREPOAGENT_ModelRepositoryLocationRelease(agent, model, path);
    free(path);
    return err;
}

static void an_agent_gives_its_folder_back_once(void **state)
{
    (void)state;
    probe.on_load = release_twice;
    capture_log();
    TRITONSERVER_ServerOptions *options =
        embed_options("model_repository_agents { agents { name: 'probe' } }");
    must(TRITONSERVER_ServerOptionsSetRepoAgentDirectory(options, BUILD "/test-agents"));
    assert_api_error(embed_refusal(options), WK_INTERNAL, "No mutable location");
    assert_true(was_made && was_removed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_backend_has_its_folder_settings_and_policy, setup),
        cmocka_unit_test_setup(a_model_has_its_folder_version_and_state, setup),
        cmocka_unit_test_setup(a_backend_completes_a_config_only_while_it_initializes_the_model,
                               setup),
        cmocka_unit_test_setup(an_instance_has_the_traits_of_its_group, setup),
        cmocka_unit_test_setup(a_preferred_group_stands_in_for_a_missing_one, setup),
        cmocka_unit_test_setup(an_agent_gives_its_folder_back_once, setup),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
