/* agent.h: repository agents, and the chain of them that one load of a model goes through. */
#pragma once

#include "base/list.h"
#include "config/config.h"
#include "model/options.h"

#include "triton/core/tritonrepoagent.h"

typedef struct TRITONREPOAGENT_Agent wk_agent;
typedef struct TRITONREPOAGENT_AgentModel wk_agent_model;

/* A library. They belong to the process, and each is open while some model uses it. */
struct TRITONREPOAGENT_Agent {
    wk_list link;
    size_t users;     /* agent.c's lock */
    bool is_changing; /* agent.c's lock; a thread is opening or closing it */
    char *path;
    void *library;
    void *state; /* the agent's */
    TRITONSERVER_Error *(*initialize)(wk_agent *agent);
    TRITONSERVER_Error *(*finalize)(wk_agent *agent);
    TRITONSERVER_Error *(*initialize_model)(wk_agent *agent, wk_agent_model *model);
    TRITONSERVER_Error *(*finalize_model)(wk_agent *agent, wk_agent_model *model);
    TRITONSERVER_Error *(*act)(wk_agent *agent, wk_agent_model *model,
                               TRITONREPOAGENT_ActionType action);
};

struct TRITONREPOAGENT_AgentModel {
    wk_agent *agent;
    const Inference__ModelRepositoryAgents__Agent *settings;
    const wk_config *config;
    wk_arena *arena;
    const char *folder;
    char *scratch; /* the temporary folder that it has acquired, or NULL */
    void *state;   /* the agent's */
    bool has_acted;
    bool may_move;
    bool has_moved;
};

/* Fills in options->agent_folder, if it was not given. */
WK_NODISCARD wk_error *wk_agents_settle_folder(wk_options *options);

/* Finds the library, and runs nothing. *path is on the heap. */
WK_NODISCARD wk_error *wk_agent_search(const wk_options *options, const char *name, char **path);

/* Thread: any. */
WK_NODISCARD wk_error *wk_agent_open(const wk_options *options, const char *name, wk_agent **out);
void wk_agent_close(wk_agent *agent);

/* The chain. Each function accepts NULL, which stands for a model without agents.
 * Thread: the holder of the model's claim; any for wk_agents_unref. */
typedef struct wk_agents wk_agents;

/* Tells the agents that the config names of a load, in their order. Copies its arguments. After a
 * failure too, *out needs wk_agents_fail and wk_agents_unref. */
WK_NODISCARD wk_error *wk_agents_begin(const wk_options *options, const char *folder,
                                       const wk_config *config, wk_agents **out);

/* The folder that takes the place of the model's own, or NULL. */
const char *wk_agents_moved_to(const wk_agents *agents);

/* One of these ends the load. */
void wk_agents_complete(wk_agents *agents);
void wk_agents_fail(wk_agents *agents);

/* Count the versions that are served. When the last one leaves, the agents hear of an unload. */
void wk_agents_count_version(wk_agents *agents);
void wk_agents_discount_version(wk_agents *agents);

/* With the last reference, the unload is complete. */
wk_agents *wk_agents_ref(wk_agents *agents);
void wk_agents_unref(wk_agents *agents);
