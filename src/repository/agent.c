/* agent.c: finds, opens and closes the agents' libraries. */
#include "repository/agent.h"

#include "base/file.h"
#include "model/backend.h"
#include "model/plugin.h"
#include "telemetry/log.h"

#include <dlfcn.h>
#include <pthread.h>

/* No agent's code runs under the lock. Whoever needs one that is changing waits for `changed`, so
 * its Initialize and Finalize never overlap. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static wk_list agents = {&agents, &agents}; /* lock */

static const wk_entry_point entry_points[] = {
    {"TRITONREPOAGENT_Initialize", offsetof(wk_agent, initialize)},
    {"TRITONREPOAGENT_Finalize", offsetof(wk_agent, finalize)},
    {"TRITONREPOAGENT_ModelInitialize", offsetof(wk_agent, initialize_model)},
    {"TRITONREPOAGENT_ModelFinalize", offsetof(wk_agent, finalize_model)},
    {"TRITONREPOAGENT_ModelAction", offsetof(wk_agent, act)},
};

wk_error *wk_agents_settle_folder(wk_options *options)
{
    return wk_plugins_settle_folder(options, &options->agent_folder, "repoagents");
}

wk_error *wk_agent_search(const wk_options *options, const char *name, char **path)
{
    *path = NULL;
    if (!*name || *name == '.' || strchr(name, '/'))
        return wk_errorf(WK_INVALID_ARG, "repo agent '%s' must be a plain name, such as 'checksum'",
                         name);
    char *library = wk_strf("%s/%s/libtritonrepoagent_%s.so", options->agent_folder, name, name);
    if (!library)
        return wk_error_no_memory();
    if (wk_path_exists(library)) {
        *path = library;
        return NULL;
    }
    wk_error *err = wk_errorf(WK_INVALID_ARG,
                              "unable to find '%s' for repo agent '%s', searched: %s/%s. "
                              "--repoagent-directory says where the agents' folders are",
                              wk_path_name(library), name, options->agent_folder, name);
    free(library);
    return err;
}

/* Under the lock, which it drops meanwhile. */
static void agent_free(wk_agent *agent)
{
    agent->is_changing = true;
    pthread_mutex_unlock(&lock);
    if (agent->act && agent->finalize)
        WK_LOG_FAILURE(wk_error_in(agent->finalize(agent)), "failed finalizing repo agent");
    if (agent->library)
        dlclose(agent->library);
    pthread_mutex_lock(&lock);
    wk_list_remove(&agent->link);
    pthread_cond_broadcast(&changed);
    free(agent->path);
    free(agent);
}

static wk_error *start(wk_agent *agent)
{
    WK_TRY(wk_plugin_open(agent->path, &agent->library));
    wk_plugin_bind(agent->library, entry_points, WK_COUNT_OF(entry_points), agent, NULL);
    if (!agent->act)
        return wk_errorf(WK_NOT_FOUND,
                         "unable to find required entrypoint 'TRITONREPOAGENT_ModelAction' in "
                         "shared library '%s'",
                         agent->path);
    return agent->initialize ? wk_error_in(agent->initialize(agent)) : NULL;
}

static wk_agent *find(const char *path)
{
    wk_list_each (link, &agents) {
        wk_agent *agent = WK_CONTAINER_OF(link, wk_agent, link);
        if (strcmp(agent->path, path) == 0)
            return agent;
    }
    return NULL;
}

/* Under the lock, which it drops meanwhile. */
static wk_error *find_or_start(const char *path, wk_agent **out)
{
    while ((*out = find(path)) && (*out)->is_changing)
        pthread_cond_wait(&changed, &lock);
    if (*out) {
        (*out)->users++;
        return NULL;
    }
    wk_agent *agent = malloc(sizeof *agent);
    char *copy = agent ? strdup(path) : NULL;
    if (!copy) {
        free(agent);
        return wk_error_no_memory();
    }
    *agent = (wk_agent){.users = 1, .is_changing = true, .path = copy};
    wk_list_append(&agents, &agent->link);
    pthread_mutex_unlock(&lock);
    wk_error *err = start(agent);
    pthread_mutex_lock(&lock);
    if (err) {
        agent_free(agent);
        return err;
    }
    agent->is_changing = false;
    pthread_cond_broadcast(&changed);
    *out = agent;
    return NULL;
}

wk_error *wk_agent_open(const wk_options *options, const char *name, wk_agent **out)
{
    *out = NULL;
    char *path;
    WK_TRY(wk_agent_search(options, name, &path));
    pthread_mutex_lock(&lock);
    wk_error *err = path ? find_or_start(path, out) : wk_error_no_memory();
    pthread_mutex_unlock(&lock);
    free(path);
    return err;
}

void wk_agent_close(wk_agent *agent)
{
    pthread_mutex_lock(&lock);
    if (--agent->users == 0)
        agent_free(agent);
    pthread_mutex_unlock(&lock);
}
