/* whelk.h: what whelk adds to Triton's C APIs. */
#pragma once

#include "triton/core/tritonbackend.h"
#include "triton/core/tritonserver.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A backend that must also load in Triton defines WHELK_OPTIONAL before it includes this file.
 * There each function below is then a null pointer. */
#ifdef WHELK_OPTIONAL
#define WHELK_API __attribute__((visibility("default"), weak))
#else
#define WHELK_API __attribute__((visibility("default")))
#endif

/* whelk's own version, such as "0.1.0". */
WHELK_API const char *WHELK_Version(void);

/* ---- The common case: a model, some tensors, an answer ---- */

/* A server for a model repository or for one model file, such as "resnet.onnx". Configs are
 * completed, and a model that does not load is an error. End it with TRITONSERVER_ServerDelete. */
WHELK_API TRITONSERVER_Error *WHELK_ServerOpen(TRITONSERVER_Server **server, const char *path);

#define WHELK_MAX_RANK 16

/* Members that are left zero mean the CPU's memory. */
typedef struct WHELK_Input {
    const char *name;
    TRITONSERVER_DataType datatype;
    const int64_t *shape; /* with the batch first, if the model batches */
    uint32_t rank;
    const void *data;
    size_t byte_size;
    TRITONSERVER_MemoryType memory_type;
    int64_t memory_type_id;
} WHELK_Input;

typedef struct WHELK_Output {
    const char *name;

    /* Where it is to go. If data is NULL, a call that succeeds sets data and capacity to memory
     * from malloc, which is then the caller's to use again or to free. */
    void *data;
    size_t capacity;
    TRITONSERVER_MemoryType memory_type;
    int64_t memory_type_id;

    /* What came. If the call fails for lack of capacity, byte_size is what this output needs. */
    TRITONSERVER_DataType datatype;
    int64_t shape[WHELK_MAX_RANK];
    uint32_t rank;
    size_t byte_size;
} WHELK_Output;

/* Runs one request and returns when it is answered. model_version is -1 for the latest. Everything
 * is borrowed for the call. Any number of threads may call at once, and the model's queue, batching
 * and statistics apply as to any request; but not from a request's callback, or within a turn.
 *
 * If an instance is idle and its backend allows it (WHELK_ModelAllowAnyThread), the model runs on
 * the calling thread. It is not for decoupled models or sequences. */
WHELK_API TRITONSERVER_Error *WHELK_Infer(TRITONSERVER_Server *server, const char *model_name,
                                          int64_t model_version, const WHELK_Input *inputs,
                                          size_t input_count, WHELK_Output *outputs,
                                          size_t output_count);

/* Copies between any two kinds of memory, and returns when it has finished. Thread: any. */
WHELK_API TRITONSERVER_Error *WHELK_MemoryCopy(void *to, TRITONSERVER_MemoryType to_type,
                                               int64_t to_id, const void *from,
                                               TRITONSERVER_MemoryType from_type, int64_t from_id,
                                               size_t byte_size);

/* ---- Server options ---- */

/* Serves one model file, such as "resnet.onnx", as version 1 of a model that is named after the
 * file ("resnet") and completes its own config. It needs no repository. Repeatable; copies path. */
WHELK_API TRITONSERVER_Error *WHELK_ServerOptionsAddModelFile(TRITONSERVER_ServerOptions *options,
                                                              const char *path);

/* In place of TRITONSERVER_ServerOptionsSetModelControlMode: the explicit mode, in which a call
 * that needs a model, such as WHELK_Infer or TRITONSERVER_InferenceRequestNew, also waits while it
 * loads. In a turn it fails instead. Idle models are unloaded to keep all within memory_limit
 * bytes, unless that is 0; never one that was loaded by name. */
WHELK_API TRITONSERVER_Error *WHELK_ServerOptionsSetOnDemand(TRITONSERVER_ServerOptions *options,
                                                             uint64_t memory_limit);

/* A model that asks for a GPU where there is none runs on the CPU with a warning. With require
 * set, its load fails instead. */
WHELK_API TRITONSERVER_Error *WHELK_ServerOptionsSetRequireGpu(TRITONSERVER_ServerOptions *options,
                                                               bool require);

/* Gives configs the defaults of Triton 1: an instance group without a count has one instance, and
 * dynamic batching without preferred sizes prefers 4 and 8, as far as they fit. */
WHELK_API TRITONSERVER_Error *WHELK_ServerOptionsSetV1Defaults(TRITONSERVER_ServerOptions *options,
                                                               bool enable);

/* TRITONSERVER_ServerNew asks cancelled(argument) before each load, from several threads at once.
 * While it says true no load begins, and the server is returned without those models. Borrows
 * argument until TRITONSERVER_ServerNew returns. */
WHELK_API TRITONSERVER_Error *
WHELK_ServerOptionsSetStartCancellation(TRITONSERVER_ServerOptions *options,
                                        bool (*cancelled)(void *argument), void *argument);

/* ---- Running cheap models on the caller's thread ----
 *
 * Handing a request to another thread and hearing back can cost ten times what a small model does.
 * An event loop avoids that by putting each turn of its work between these two calls. In a turn,
 * TRITONSERVER_ServerInferAsync queues a request for a model that has proved cheap without waking
 * a thread. WHELK_TurnEnd then runs those requests, in as few batches as their models allow, and
 * their callbacks run inside it. What is slow, is within 50 ms of its queue timeout, or exceeds the
 * turn's time allowance, goes to the models' own threads as usual.
 *
 * A turn belongs to the calling thread and does not nest. Do not wait for anything in it. */
WHELK_API void WHELK_TurnBegin(void);
WHELK_API void WHELK_TurnEnd(void);

/* For a backend: between these two calls its thread only sends responses that are ready. A caller
 * that would wake another thread for each can then do so once. They do not nest. */
WHELK_API void WHELK_BurstBegin(void);
WHELK_API void WHELK_BurstEnd(void);

/* For a response's callback: has `work` run once, on this thread, when its burst ends. False if
 * there is no burst, or other work is waiting for it: the caller then does the work itself. */
WHELK_API bool WHELK_AtBurstEnd(void (*work)(void));

/* Whether no model of this process is running on a thread of its own. An event loop that would
 * poll rather than sleep asks first, so that it takes no CPU from a model. It costs one load. */
WHELK_API bool WHELK_ModelThreadsAreIdle(void);

/* For a backend, in TRITONBACKEND_ModelInitialize: promises that any thread may call execute for
 * this model, and that execute neither waits for other requests nor calls back into the server.
 * Executions on one instance still never overlap. */
WHELK_API TRITONSERVER_Error *WHELK_ModelAllowAnyThread(TRITONBACKEND_Model *model);

/* With the above: promises that a CPU instance of this model keeps nothing from one execution to
 * the next, needs little memory, and may be initialized while others execute or initialize. Each
 * thread that often runs the model in its turns then gets one of its own, beyond the config's.
 * False if the server makes none, as under a limit on the models' memory. */
WHELK_API bool WHELK_ModelAllowExtraInstances(TRITONBACKEND_Model *model);
WHELK_API bool WHELK_ModelInstanceIsExtra(TRITONBACKEND_ModelInstance *instance);

/* ---- Deadlines ---- */

/* Says that an answer is of no use later than this after the request's submission; 0 for no limit.
 * A request that would miss it, by the model's measured cost, is refused as early as that is known:
 * with UNAVAILABLE, and a message that starts with WHELK_DEADLINE_MESSAGE or holds it after an
 * ensemble's words. One that has begun is not stopped. Sequences and decoupled models ignore it. */
WHELK_API TRITONSERVER_Error *
WHELK_InferenceRequestSetDeadlineMicroseconds(TRITONSERVER_InferenceRequest *request,
                                              uint64_t deadline_us);

#define WHELK_DEADLINE_MESSAGE "Deadline Exceeded"

/* ---- Backends ---- */

/* A backend may define this function, to name another whose engine it shares. It then gets that
 * one's settings too, each with the name and a dot before it: "onnxruntime.library". */
__attribute__((visibility("default"))) const char *WHELKBACKEND_SharesEngineWith(void);

/* In TRITONBACKEND_ModelInitialize: leaves the choice of memory to the server. The type that the
 * backend then passes to TRITONBACKEND_InputBuffer and TRITONBACKEND_OutputBuffer says where it
 * works, and the server asks the caller's query callback before each output is allocated.
 *
 * A backend that passes CPU always gets memory that the host can use: the server copies from a GPU
 * when the input is read, and to one when the response is sent. One that passes GPU gets any type,
 * as in Triton, and has WHELK_MemoryCopy. */
WHELK_API TRITONSERVER_Error *WHELK_ModelLetServerMoveTensors(TRITONBACKEND_Model *model);

/* In TRITONBACKEND_ModelInitialize: says that the model cannot run on a GPU, and why. Its instance
 * groups are filled in anew, as on a machine without one, so read the config afterwards. Fails if a
 * group asks for a GPU and the server requires that it gets one. Copies reason. */
WHELK_API TRITONSERVER_Error *WHELK_ModelDeclineGpus(TRITONBACKEND_Model *model,
                                                     const char *reason);

/* ---- Models ---- */

/* For a backend: the folder that holds the model's file, borrowed from the model. In a repository
 * that is MODEL/VERSION; for WHELK_ServerOptionsAddModelFile it is wherever the file lies. */
WHELK_API const char *WHELK_ModelVersionFolder(TRITONBACKEND_Model *model);

/* For a backend: whether the server's control mode lets the model be reloaded. New files may then
 * be written over the old ones while it serves, so it should keep none of them mapped. */
WHELK_API bool WHELK_ModelMayBeReloaded(TRITONBACKEND_Model *model);

/* For a backend, in TRITONBACKEND_ModelInitialize: names the engine that runs the model and its
 * release, such as "ONNX Runtime 1.24.2", for WHELK_ServerStatus. Copies engine. */
WHELK_API TRITONSERVER_Error *WHELK_ModelSetEngine(TRITONBACKEND_Model *model, const char *engine);

/* For a backend, on any thread: whether the model has been unloaded or replaced, and only waits for
 * its last requests. */
WHELK_API bool WHELK_ModelIsLeaving(TRITONBACKEND_Model *model);

/* For a backend, while the model loads: threads may act for it. A stopping server then unloads
 * nothing until the model has sent its final responses. */
WHELK_API void WHELK_ModelCallsServer(TRITONBACKEND_Model *model);

/* For a backend whose models call the server: from now on, this thread's calls are the model's own.
 * Those are admitted while a stopping server finishes its requests, may load models during the
 * model's own load, and fail rather than wait for ever for the model itself. The instance is the
 * one whose execution waits for them, or NULL. Both are borrowed until the next call, which may
 * pass two NULLs. It is not for a thread that sends responses to callbacks which call the server.
 */
WHELK_API void WHELK_ThreadActsFor(TRITONBACKEND_Model *model,
                                   TRITONBACKEND_ModelInstance *instance);

/* An input or output as clients see it. A leading -1 stands for the batch if the model batches. */
typedef struct WHELK_TensorInfo {
    const char *name;
    TRITONSERVER_DataType datatype;
    const int64_t *shape;
    uint32_t rank;
} WHELK_TensorInfo;

/* What a front end needs to know of a model on each request. Later versions may add members at
 * the end. */
typedef struct WHELK_ModelInfo {
    const char *name;
    int64_t version;
    int32_t max_batch_size;
    bool decoupled;
    const WHELK_TensorInfo *inputs;
    uint32_t input_count;
    const WHELK_TensorInfo *outputs;
    uint32_t output_count;
    bool may_have_sequences; /* it has a sequence batcher, or is an ensemble */
} WHELK_ModelInfo;

/* The model version that the request pins. Borrowed until the request is deleted. */
WHELK_API const WHELK_ModelInfo *
WHELK_InferenceRequestModel(TRITONSERVER_InferenceRequest *request);

/* ---- Servers ---- */

/* Makes the server's own readiness check say no from now on, and changes nothing else. */
WHELK_API void WHELK_ServerSetUnready(TRITONSERVER_Server *server);

/* Takes a server off its readiness checks, so that load balancers turn away from it, and lets no
 * new sequence start. It goes on serving until TRITONSERVER_ServerStop. */
WHELK_API TRITONSERVER_Error *WHELK_ServerSetDraining(TRITONSERVER_Server *server);

/* As TRITONSERVER_ServerPollModelRepository, but on a thread of its own: it returns at once, and
 * errors are logged. A model that is slow to load then holds up no later poll of the others. */
WHELK_API TRITONSERVER_Error *WHELK_ServerBeginPoll(TRITONSERVER_Server *server);

typedef enum WHELK_Readiness {
    WHELK_NOT_READY,
    WHELK_READY,
    WHELK_MUST_WAIT, /* only a backend can tell */
} WHELK_Readiness;

/* As TRITONSERVER_ServerModelIsReady or, if model_name is NULL, TRITONSERVER_ServerIsReady. Those
 * wait for each backend that has TRITONBACKEND_ModelInstanceReady, also of an ensemble's members.
 * Without may_wait this never does, so an event loop can call it. reason may be NULL; otherwise it
 * gets a backend's objection, for the caller to delete, or NULL. */
WHELK_API TRITONSERVER_Error *WHELK_ServerReadiness(TRITONSERVER_Server *server,
                                                    const char *model_name, int64_t model_version,
                                                    bool may_wait, WHELK_Readiness *readiness,
                                                    TRITONSERVER_Error **reason);

/* How many sequences have started, and have neither ended nor been idle for too long. */
WHELK_API size_t WHELK_ServerLiveSequences(TRITONSERVER_Server *server);

/* What an operator asks first, as JSON for the caller to delete. Later versions may add members.
 *
 *   {"whelk_version": "0.1.0", "ready": true, "control_mode": "none", "models": [
 *     {"name": "resnet", "version": "1", "state": "READY", "backend": "onnxruntime",
 *      "engine": "ONNX Runtime 1.24.2", "instances": [{"name": "resnet", "device": "CPU",
 *      "count": 2}], "asked_for_gpu": false, "load_seconds": 0.25,
 *      "memory_bytes": 104857600}]}
 *
 * A model's name, version, state and "reason" are those of the repository index. "namespace" is
 * there with namespacing, and "load_error" if the latest load failed, also while an earlier one
 * still serves. The members from "backend" on are there for a version that is loaded, and "unready"
 * if a backend says that it cannot serve now, with the reason. It waits for the backends to say so.
 */
WHELK_API TRITONSERVER_Error *WHELK_ServerStatus(TRITONSERVER_Server *server,
                                                 TRITONSERVER_Message **status);

/* Running totals of each loaded version that has had a request, as JSON for the caller to delete.
 * Two readings give rates and percentiles. Later versions may add members.
 *
 *   {"server": "1800000000123456789", "clock_ns": 5000000000, "first_bound_ns": 10000, "models": [
 *     {"name": "resnet", "version": "1", "load_ns": 250000123, "pending": 0, "successes": 3,
 *      "failures": 0, "request_ns": 75000, "queue_ns": 900, "latencies": [0, 1, 2],
 *      "batches": [[1, 1], [2, 1]]}]}
 *
 * "server" differs between replicas and after a restart, when readings cannot be compared. The
 * clock is monotonic. "load_ns" is how long the load took, and so differs once the totals have
 * started anew. "latencies" counts the successes in buckets whose upper bounds double from the
 * first, without the empty ones at the end. "batches" pairs each size with its executions. */
WHELK_API TRITONSERVER_Error *WHELK_ServerActivity(TRITONSERVER_Server *server,
                                                   TRITONSERVER_Message **activity);

/* One loaded version's statistics by the batch size that its requests came with, as JSON for the
 * caller to delete. The names are those of Triton 1's ModelVersionStatus. A size has "success",
 * "failed", "compute" and "queue", as far as their counts are not 0.
 *
 *   {"model_execution_count": 1, "model_inference_count": 4,
 *    "last_inference_timestamp_milliseconds": 1700000000000,
 *    "infer_stats": {"2": {"success": {"count": 2, "total_time_ns": 90000}}}}
 */
WHELK_API TRITONSERVER_Error *WHELK_ServerRequestStatistics(TRITONSERVER_Server *server,
                                                            const char *model_name,
                                                            int64_t model_version,
                                                            TRITONSERVER_Message **statistics);

/* ---- Checking repositories ---- */

typedef struct WHELK_Finding {
    bool is_error; /* a server would refuse the model; else it would serve it, with a warning */
    const char *message;
    const char *path; /* of the file or folder that it is about, or "" */
    uint64_t line;    /* from 1; 0 if it is about no line */
    uint64_t column;
    const char *excerpt; /* that line, and a caret on a line below it; or "" */
} WHELK_Finding;

/* Later versions may add members at the end. */
typedef struct WHELK_CheckedModel {
    const char *name; /* NULL for what concerns no one model */
    const char *path;
    const WHELK_Finding *findings;
    size_t finding_count;
    const char *config; /* of its highest version, as config.pbtxt; NULL if it has an error */
} WHELK_CheckedModel;

/* Finds every problem that a server with these options would have with its models, or with the
 * startup models and their members if there are any. With `load`, backends and agents load each
 * model in this process, as they would to serve it; without, none of their code runs.
 *
 * Calls report on this thread for each model, members before their ensembles, and lends it all
 * for that call. It takes over the process's log, so no server may be running. The error returned
 * is only for a check that could not be made. */
WHELK_API TRITONSERVER_Error *
WHELK_CheckModels(TRITONSERVER_ServerOptions *options, bool load,
                  void (*report)(const WHELK_CheckedModel *model, void *argument), void *argument);

/* ---- Signals ---- */

/* Neither the library nor a backend of whelk's installs a signal handler, until the program calls
 * this. The hugectr backend then catches the SIGBUS of its own mapped tables, and so needs no
 * system call for each row. It holds for the whole process, for good. Thread: any. */
WHELK_API void WHELK_AllowSignalHandlers(void);

/* For a backend, on any thread: whether the program has called that. It costs one load. */
WHELK_API bool WHELK_SignalHandlersAreAllowed(void);

/* ---- The log ---- */

/* The log belongs to the process. Its TRITONSERVER_ServerOptionsSetLog* calls act at once, from any
 * thread, and accept NULL for the options. This gives its settings, as the JSON of /v2/logging, for
 * the caller to delete. */
WHELK_API TRITONSERVER_Error *WHELK_LogSettings(TRITONSERVER_Message **settings);

/* In place of TRITONSERVER_ServerOptionsSetLogFormat, and until that is called: each entry is one
 * line, a JSON object with "time", "level", "source" and "message". */
WHELK_API TRITONSERVER_Error *WHELK_ServerOptionsSetLogJson(TRITONSERVER_ServerOptions *options);

#ifdef __cplusplus
}
#endif
