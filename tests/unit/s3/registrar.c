/* registrar.c: a program that embeds the library, for test_s3.py.
 * Usage: registrar LOCAL_REPOSITORY URL, where the latter holds the model "m". */
#include "triton/core/tritonserver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* With `part` NULL it must succeed, and else fail with that in its message. */
static void expect(TRITONSERVER_Error *err, const char *part)
{
    const char *message = err ? TRITONSERVER_ErrorMessage(err) : "success";
    if (part ? !err || !strstr(message, part) : err != NULL) {
        fprintf(stderr, "expected %s, got %s\n", part ? part : "success", message);
        exit(EXIT_FAILURE);
    }
    if (err)
        TRITONSERVER_ErrorDelete(err);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return EXIT_FAILURE;
    const char *url = argv[2];
    TRITONSERVER_ServerOptions *options;
    TRITONSERVER_Server *server;
    expect(TRITONSERVER_ServerOptionsNew(&options), NULL);
    expect(TRITONSERVER_ServerOptionsSetModelRepositoryPath(options, argv[1]), NULL);
    expect(
        TRITONSERVER_ServerOptionsSetModelControlMode(options, TRITONSERVER_MODEL_CONTROL_EXPLICIT),
        NULL);
    expect(TRITONSERVER_ServerNew(&server, options), NULL);
    expect(TRITONSERVER_ServerOptionsDelete(options), NULL);

    TRITONSERVER_Parameter *mapping =
        TRITONSERVER_ParameterNew("m", TRITONSERVER_PARAMETER_STRING, "renamed");
    const TRITONSERVER_Parameter *mappings[] = {mapping};
    expect(TRITONSERVER_ServerRegisterModelRepository(server, "s3://bucket/absent", NULL, 0),
           "repository not found");
    expect(TRITONSERVER_ServerRegisterModelRepository(server, url, mappings, 1), NULL);
    expect(TRITONSERVER_ServerRegisterModelRepository(server, url, NULL, 0), "already");
    TRITONSERVER_ParameterDelete(mapping);
    expect(TRITONSERVER_ServerLoadModel(server, "m"), "not found");
    expect(TRITONSERVER_ServerLoadModel(server, "renamed"), NULL);

    expect(TRITONSERVER_ServerUnregisterModelRepository(server, url), NULL);
    bool is_ready = false;
    expect(TRITONSERVER_ServerModelIsReady(server, "renamed", 1, &is_ready), NULL);
    expect(TRITONSERVER_ServerRegisterModelRepository(server, url, NULL, 0), NULL);
    expect(TRITONSERVER_ServerLoadModel(server, "m"), NULL);
    expect(TRITONSERVER_ServerDelete(server), NULL);
    return is_ready ? EXIT_SUCCESS : EXIT_FAILURE;
}
