/* journal_agent.c: a repository agent that writes what it is told to a file, a line each.
 *
 * Its parameters: "journal" is that file, and "tag" starts each line. With "refuse" it fails the
 * load. With "unpack" it moves the model to a new folder, whose 1/model.onnx is a copy of the file
 * that the parameter names. It uses nothing but Triton's API, so that it loads in Triton too.
 *
 * If the variable JOURNAL_PIPE names a FIFO, Initialize waits until that has been closed. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "plugin.h"
#include "triton/core/tritonrepoagent.h"

static int marker;

static void must_fail(TRITONSERVER_Error *err, const char *what)
{
    require(err, what);
    TRITONSERVER_ErrorDelete(err);
}

static const char *parameter(TRITONREPOAGENT_Agent *agent, TRITONREPOAGENT_AgentModel *model,
                             const char *wanted)
{
    uint32_t count;
    const char *key, *value;
    must(TRITONREPOAGENT_ModelParameterCount(agent, model, &count));
    must_fail(TRITONREPOAGENT_ModelParameter(agent, model, count, &key, &value), "one too many");
    for (uint32_t i = 0; i < count; i++) {
        must(TRITONREPOAGENT_ModelParameter(agent, model, i, &key, &value));
        if (strcmp(key, wanted) == 0)
            return value;
    }
    return NULL;
}

static void note(TRITONREPOAGENT_Agent *agent, TRITONREPOAGENT_AgentModel *model, const char *event)
{
    FILE *journal = fopen(parameter(agent, model, "journal"), "ae");
    require(journal, "no journal");
    fprintf(journal, "%s %s\n", parameter(agent, model, "tag"), event);
    fclose(journal);
}

static void unpack(TRITONREPOAGENT_Agent *agent, TRITONREPOAGENT_AgentModel *model,
                   const char *packed)
{
    TRITONREPOAGENT_ArtifactType type;
    const char *old_folder, *new_folder;
    must(TRITONREPOAGENT_ModelRepositoryLocation(agent, model, &type, &old_folder));
    must(TRITONREPOAGENT_ModelRepositoryLocationAcquire(agent, model, type, &new_folder));
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", old_folder, packed);
    int from = open(path, O_RDONLY | O_CLOEXEC);
    snprintf(path, sizeof path, "%s/1", new_folder);
    require(mkdir(path, 0700) == 0, "the new folder is not empty");
    snprintf(path, sizeof path, "%s/1/model.onnx", new_folder);
    int to = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    require(sendfile(to, from, NULL, INT_MAX) > 0, "nothing was copied");
    close(from);
    close(to);
    must(TRITONREPOAGENT_ModelRepositoryUpdate(agent, model, type, new_folder));
}

TRITONSERVER_Error *TRITONREPOAGENT_Initialize(TRITONREPOAGENT_Agent *agent)
{
    uint32_t major, minor;
    must(TRITONREPOAGENT_ApiVersion(&major, &minor));
    require(major == TRITONREPOAGENT_API_VERSION_MAJOR, "another API");
    const char *path = getenv("JOURNAL_PIPE");
    if (path) {
        int fd = open(path, O_RDONLY | O_CLOEXEC);
        require(read(fd, &(char){0}, 1) == 0, "the pipe was not just closed");
        close(fd);
    }
    return TRITONREPOAGENT_SetState(agent, malloc(1)); /* a leak shows that it was not finalized */
}

TRITONSERVER_Error *TRITONREPOAGENT_Finalize(TRITONREPOAGENT_Agent *agent)
{
    void *state;
    must(TRITONREPOAGENT_State(agent, &state));
    require(state, "the agent's state is lost");
    free(state);
    return NULL;
}

TRITONSERVER_Error *TRITONREPOAGENT_ModelInitialize(TRITONREPOAGENT_Agent *agent,
                                                    TRITONREPOAGENT_AgentModel *model)
{
    TRITONSERVER_Message *config;
    const char *json;
    size_t size;
    must(TRITONREPOAGENT_ModelConfig(agent, model, 1, &config));
    must(TRITONSERVER_MessageSerializeToJson(config, &json, &size));
    require(memmem(json, size, "max_batch_size", strlen("max_batch_size")), "no config");
    must(TRITONSERVER_MessageDelete(config));
    note(agent, model, "initialize");
    return TRITONREPOAGENT_ModelSetState(model, &marker);
}

TRITONSERVER_Error *TRITONREPOAGENT_ModelFinalize(TRITONREPOAGENT_Agent *agent,
                                                  TRITONREPOAGENT_AgentModel *model)
{
    void *state;
    must(TRITONREPOAGENT_ModelState(model, &state));
    require(state == &marker, "the model's state is lost");
    note(agent, model, "finalize");
    return NULL;
}

TRITONSERVER_Error *TRITONREPOAGENT_ModelAction(TRITONREPOAGENT_Agent *agent,
                                                TRITONREPOAGENT_AgentModel *model,
                                                TRITONREPOAGENT_ActionType action_type)
{
    static const char *const names[] = {"load", "load_complete", "load_fail", "unload",
                                        "unload_complete"};
    note(agent, model, names[action_type]);
    if (action_type != TRITONREPOAGENT_ACTION_LOAD) {
        must_fail(TRITONREPOAGENT_ModelRepositoryUpdate(agent, model,
                                                        TRITONREPOAGENT_ARTIFACT_FILESYSTEM, "x"),
                  "the model moved after its load");
        return NULL;
    }
    if (parameter(agent, model, "unpack"))
        unpack(agent, model, parameter(agent, model, "unpack"));
    if (parameter(agent, model, "refuse"))
        return TRITONSERVER_ErrorNew(TRITONSERVER_ERROR_INVALID_ARG, "the journal refuses");
    return NULL;
}
