/* agent_chain.c: takes a model's agents through its life. They hear that something begins in the
 * config's order, and that it has ended in the reverse. */
#include "repository/agent.h"

#include "repository/temp_folder.h"
#include "telemetry/log.h"

#include <stdatomic.h>

struct wk_agents {
    atomic_uint references;
    unsigned versions;
    bool is_complete;
    wk_arena arena;
    wk_config *config;
    const char *moved_to;
    size_t count; /* of the models that have an agent */
    wk_agent_model models[];
};

static void tell(wk_agents *agents, TRITONREPOAGENT_ActionType action)
{
    for (size_t i = 0; i < agents->count; i++) {
        size_t place = action == TRITONREPOAGENT_ACTION_UNLOAD ? i : agents->count - 1 - i;
        wk_agent_model *model = &agents->models[place];
        if (!model->has_acted)
            continue;
        wk_error *err = wk_error_in(model->agent->act(model->agent, model, action));
        WK_LOG_FAILURE(wk_error_wrap(err, "'%s'", model->settings->name), "a repo agent failed");
    }
}

static wk_error *begin_one(wk_agents *agents, wk_agent_model *model)
{
    wk_agent *agent = model->agent;
    if (agent->initialize_model)
        WK_TRY(wk_error_in(agent->initialize_model(agent, model)));
    model->has_acted = model->may_move = true;
    wk_error *err = wk_error_in(agent->act(agent, model, TRITONREPOAGENT_ACTION_LOAD));
    model->may_move = false;
    if (model->has_moved)
        agents->moved_to = model->folder;
    return err;
}

wk_error *wk_agents_begin(const wk_options *options, const char *folder, const wk_config *config,
                          wk_agents **out)
{
    *out = NULL;
    const Inference__ModelRepositoryAgents *named =
        wk_config_message(config)->model_repository_agents;
    if (!named || named->n_agents == 0)
        return NULL;
    wk_agents *agents = wk_zalloc(sizeof *agents + named->n_agents * sizeof(wk_agent_model));
    if (!agents)
        return wk_error_no_memory();
    agents->references = 1;
    *out = agents;
    WK_TRY(wk_config_copy(config, &agents->config));
    folder = wk_arena_text(&agents->arena, wk_str_of(folder));
    if (!folder)
        return wk_error_no_memory();

    named = wk_config_message(agents->config)->model_repository_agents;
    for (size_t i = 0; i < named->n_agents; i++) {
        wk_agent_model *model = &agents->models[i];
        *model = (wk_agent_model){.settings = named->agents[i],
                                  .config = agents->config,
                                  .arena = &agents->arena,
                                  .folder = agents->moved_to ? agents->moved_to : folder};
        WK_TRY(wk_agent_open(options, model->settings->name, &model->agent));
        agents->count++;
        WK_TRY(wk_error_wrap(begin_one(agents, model), "repo agent '%s'", model->settings->name));
    }
    return NULL;
}

const char *wk_agents_moved_to(const wk_agents *agents)
{
    return agents ? agents->moved_to : NULL;
}

void wk_agents_complete(wk_agents *agents)
{
    if (!agents)
        return;
    agents->is_complete = true;
    tell(agents, TRITONREPOAGENT_ACTION_LOAD_COMPLETE);
}

void wk_agents_fail(wk_agents *agents)
{
    if (agents)
        tell(agents, TRITONREPOAGENT_ACTION_LOAD_FAIL);
}

void wk_agents_count_version(wk_agents *agents)
{
    if (agents)
        agents->versions++;
}

void wk_agents_discount_version(wk_agents *agents)
{
    if (agents && --agents->versions == 0)
        tell(agents, TRITONREPOAGENT_ACTION_UNLOAD);
}

wk_agents *wk_agents_ref(wk_agents *agents)
{
    if (agents)
        agents->references++;
    return agents;
}

void wk_agents_unref(wk_agents *agents)
{
    if (!agents || --agents->references > 0)
        return;
    if (agents->is_complete)
        tell(agents, TRITONREPOAGENT_ACTION_UNLOAD_COMPLETE);
    while (agents->count) {
        wk_agent_model *model = &agents->models[--agents->count];
        if (model->agent->finalize_model)
            WK_LOG_FAILURE(wk_error_in(model->agent->finalize_model(model->agent, model)),
                           "a repo agent failed finalizing a model");
        wk_temp_folder_free(model->scratch);
        wk_agent_close(model->agent);
    }
    wk_config_free(agents->config);
    wk_arena_fini(&agents->arena);
    free(agents);
}
