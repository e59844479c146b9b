/* checksum.c: a repository agent that refuses a model unless its files have the digests that its
 * config gives. Each parameter is "MD5:PATH" with the digest as its value. */
#include "md5.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "triton/core/tritonrepoagent.h"

#define READ_BYTES 65536
#define EXAMPLE "as in key: \"MD5:1/model.onnx\""

#define TRY(expression)                                                                            \
    do {                                                                                           \
        TRITONSERVER_Error *tried_ = (expression);                                                 \
        if (tried_)                                                                                \
            return tried_;                                                                         \
    } while (0)

__attribute__((format(printf, 1, 2))) static TRITONSERVER_Error *refuse(const char *format, ...)
{
    char message[PATH_MAX];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(message, sizeof message, format, args);
    va_end(args);
    return TRITONSERVER_ErrorNew(TRITONSERVER_ERROR_INVALID_ARG, message);
}

/* Or a mismatch would tell whoever may send a config the digest of any file on the machine. */
static bool leaves_folder(const char *path)
{
    for (const char *dots = strstr(path, ".."); dots; dots = strstr(dots + 1, ".."))
        if ((dots == path || dots[-1] == '/') && (dots[2] == '/' || !dots[2]))
            return true;
    return false;
}

/* Returns why it could not, or NULL. */
static const char *digest_file(int fd, char digest[MD5_DIGITS + 1])
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return "it is not a plain file";
    md5 state;
    md5_init(&state);
    uint8_t bytes[READ_BYTES];
    for (ssize_t count; (count = TEMP_FAILURE_RETRY(read(fd, bytes, sizeof bytes))) != 0;) {
        if (count < 0)
            return strerror(errno);
        md5_add(&state, bytes, (size_t)count);
    }
    md5_finish(&state, digest);
    return NULL;
}

static TRITONSERVER_Error *check(const char *folder, const char *key, const char *expected)
{
    const char *colon = strchr(key, ':');
    if (!colon)
        return refuse("failed to parse key: %s; it names a digest and a file, " EXAMPLE, key);
    if (strncasecmp(key, "MD5:", strlen("MD5:")) != 0)
        return refuse("Unsupported checksum algorithm: %.*s; the only one is MD5, " EXAMPLE,
                      (int)(colon - key), key);
    const char *file = colon + 1;
    char path[PATH_MAX];
    if (leaves_folder(file) ||
        (size_t)snprintf(path, sizeof path, "%s/%s", folder, file) >= sizeof path)
        return refuse("'%s' must be a file in the model's folder, " EXAMPLE, file);

    char digest[MD5_DIGITS + 1] = "";
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    const char *failure = fd < 0 ? strerror(errno) : digest_file(fd, digest);
    if (fd >= 0)
        close(fd);
    if (failure)
        return refuse("cannot read '%s' for its checksum: %s", path, failure);
    if (strcasecmp(digest, expected) != 0)
        return refuse("Mismatched MD5 hash for file %s, expect: %s, got: %s. Copy the file again, "
                      "or put what md5sum says of it in the config",
                      file, expected, digest);
    return NULL;
}

TRITONSERVER_Error *TRITONREPOAGENT_ModelAction(TRITONREPOAGENT_Agent *agent,
                                                TRITONREPOAGENT_AgentModel *model,
                                                TRITONREPOAGENT_ActionType action_type)
{
    if (action_type != TRITONREPOAGENT_ACTION_LOAD)
        return NULL;
    TRITONREPOAGENT_ArtifactType type;
    const char *folder;
    TRY(TRITONREPOAGENT_ModelRepositoryLocation(agent, model, &type, &folder));
    if (type != TRITONREPOAGENT_ARTIFACT_FILESYSTEM)
        return refuse("Unsupported filesystem: '%s' is not a local folder", folder);

    uint32_t count;
    TRY(TRITONREPOAGENT_ModelParameterCount(agent, model, &count));
    if (count == 0)
        return TRITONSERVER_LogMessage(
            TRITONSERVER_LOG_WARN, __FILE__, __LINE__,
            "the checksum agent has no parameters, so it checks nothing");
    for (uint32_t i = 0; i < count; i++) {
        const char *key;
        const char *value;
        TRY(TRITONREPOAGENT_ModelParameter(agent, model, i, &key, &value));
        TRY(check(folder, key, value));
    }
    return NULL;
}
