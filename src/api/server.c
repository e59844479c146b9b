/* server.c: the server's life, what it says of itself, and submitting to it. */
#include "api/api.h"

#include "model/request.h"
#include "repository/describe.h"
#include "sched/burst.h"
#include "sched/dispatcher.h"
#include "sched/turn.h"

TRITONSERVER_Error *TRITONSERVER_ServerNew(TRITONSERVER_Server **server,
                                           TRITONSERVER_ServerOptions *options)
{
    return wk_error_out(wk_server_new(options, server));
}

TRITONSERVER_Error *TRITONSERVER_ServerStop(TRITONSERVER_Server *server)
{
    return server ? wk_error_out(wk_server_stop(server)) : NULL;
}

TRITONSERVER_Error *TRITONSERVER_ServerDelete(TRITONSERVER_Server *server)
{
    return server ? wk_error_out(wk_server_free(server)) : NULL;
}

void WHELK_ServerSetUnready(TRITONSERVER_Server *server)
{
    server->is_unready = true;
}

TRITONSERVER_Error *WHELK_ServerSetDraining(TRITONSERVER_Server *server)
{
    return wk_error_out(wk_server_drain(server));
}

TRITONSERVER_Error *TRITONSERVER_ServerSetExitTimeout(TRITONSERVER_Server *server,
                                                      unsigned int timeout)
{
    server->exit_timeout_s = timeout;
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_ServerIsLive(TRITONSERVER_Server *server, bool *live)
{
    *live = server->phase < WK_FINISHING;
    return wk_error_out(wk_server_check_running(server));
}

TRITONSERVER_Error *WHELK_ServerReadiness(TRITONSERVER_Server *server, const char *model_name,
                                          int64_t model_version, bool may_wait,
                                          WHELK_Readiness *readiness, TRITONSERVER_Error **reason)
{
    wk_error *objection;
    wk_error *err =
        wk_server_readiness(server, model_name, model_version, may_wait, readiness, &objection);
    if (reason)
        *reason = wk_error_out(objection);
    else
        wk_error_free(objection);
    return wk_error_out(err);
}

TRITONSERVER_Error *TRITONSERVER_ServerIsReady(TRITONSERVER_Server *server, bool *ready)
{
    return TRITONSERVER_ServerModelIsReady(server, NULL, WK_ANY_VERSION, ready);
}

TRITONSERVER_Error *TRITONSERVER_ServerModelIsReady(TRITONSERVER_Server *server,
                                                    const char *model_name, int64_t model_version,
                                                    bool *ready)
{
    WHELK_Readiness readiness;
    TRITONSERVER_Error *err =
        WHELK_ServerReadiness(server, model_name, model_version, true, &readiness, NULL);
    *ready = readiness == WHELK_READY;
    return err;
}

TRITONSERVER_Error *TRITONSERVER_ServerModelBatchProperties(TRITONSERVER_Server *server,
                                                            const char *model_name,
                                                            int64_t model_version, uint32_t *flags,
                                                            void **voidp)
{
    wk_model *model;
    API_GIVE(voidp, NULL);
    API_TRY(wk_server_acquire(server, model_name, model_version, &model));
    *flags =
        model->info.max_batch_size > 0 ? TRITONSERVER_BATCH_FIRST_DIM : TRITONSERVER_BATCH_UNKNOWN;
    wk_model_unref(model);
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_ServerModelTransactionProperties(TRITONSERVER_Server *server,
                                                                  const char *model_name,
                                                                  int64_t model_version,
                                                                  uint32_t *txn_flags, void **voidp)
{
    wk_model *model;
    API_GIVE(voidp, NULL);
    API_TRY(wk_server_acquire(server, model_name, model_version, &model));
    *txn_flags = model->info.decoupled ? TRITONSERVER_TXN_DECOUPLED : TRITONSERVER_TXN_ONE_TO_ONE;
    wk_model_unref(model);
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_ServerMetadata(TRITONSERVER_Server *server,
                                                TRITONSERVER_Message **server_metadata)
{
    wk_buf json = {0};
    wk_describe_server(server, &json);
    return wk_api_document(NULL, &json, server_metadata);
}

TRITONSERVER_Error *TRITONSERVER_ServerModelMetadata(TRITONSERVER_Server *server,
                                                     const char *model_name, int64_t model_version,
                                                     TRITONSERVER_Message **model_metadata)
{
    wk_buf json = {0};
    wk_error *err = wk_describe_model(server, model_name, model_version, &json);
    return wk_api_document(err, &json, model_metadata);
}

TRITONSERVER_Error *TRITONSERVER_ServerModelStatistics(TRITONSERVER_Server *server,
                                                       const char *model_name,
                                                       int64_t model_version,
                                                       TRITONSERVER_Message **model_stats)
{
    wk_buf json = {0};
    wk_error *err = wk_describe_statistics(server, model_name, model_version, &json);
    return wk_api_document(err, &json, model_stats);
}

TRITONSERVER_Error *TRITONSERVER_ServerModelConfig(TRITONSERVER_Server *server,
                                                   const char *model_name, int64_t model_version,
                                                   uint32_t config_version,
                                                   TRITONSERVER_Message **model_config)
{
    wk_model *model;
    API_TRY(wk_server_acquire(server, model_name, model_version, &model));
    TRITONSERVER_Error *err = TRITONBACKEND_ModelConfig(model, config_version, model_config);
    wk_model_unref(model);
    return err;
}

TRITONSERVER_Error *TRITONSERVER_ServerModelIndex(TRITONSERVER_Server *server, uint32_t flags,
                                                  TRITONSERVER_Message **model_index)
{
    API_TRY(wk_server_check_running(server));
    wk_buf json = {0};
    wk_error *err = wk_describe_index(server, flags & TRITONSERVER_INDEX_FLAG_READY, &json);
    return wk_api_document(err, &json, model_index);
}

TRITONSERVER_Error *WHELK_ServerStatus(TRITONSERVER_Server *server, TRITONSERVER_Message **status)
{
    wk_buf json = {0};
    wk_error *err = wk_describe_status(server, &json);
    return wk_api_document(err, &json, status);
}

TRITONSERVER_Error *WHELK_ServerActivity(TRITONSERVER_Server *server,
                                         TRITONSERVER_Message **activity)
{
    wk_buf json = {0};
    wk_error *err = wk_describe_activity(server, &json);
    return wk_api_document(err, &json, activity);
}

TRITONSERVER_Error *WHELK_ServerRequestStatistics(TRITONSERVER_Server *server,
                                                  const char *model_name, int64_t model_version,
                                                  TRITONSERVER_Message **statistics)
{
    wk_buf json = {0};
    wk_error *err = wk_describe_requests(server, model_name, model_version, &json);
    return wk_api_document(err, &json, statistics);
}

size_t WHELK_ServerLiveSequences(TRITONSERVER_Server *server)
{
    return wk_server_live_sequences(server);
}

TRITONSERVER_Error *TRITONSERVER_ServerMetrics(TRITONSERVER_Server *server,
                                               TRITONSERVER_Metrics **metrics)
{
    wk_buf text = {0};
    wk_error *err = wk_describe_metrics(server, &text);
    return wk_api_document(err, &text, (wk_document **)metrics);
}

TRITONSERVER_Error *TRITONSERVER_MetricsFormatted(TRITONSERVER_Metrics *metrics,
                                                  TRITONSERVER_MetricFormat format,
                                                  const char **base, size_t *byte_size)
{
    if (format != TRITONSERVER_METRIC_PROMETHEUS)
        return API_ERROR(WK_INVALID_ARG, "unknown metrics format '%d'", (int)format);
    return TRITONSERVER_MessageSerializeToJson((wk_document *)metrics, base, byte_size);
}

TRITONSERVER_Error *TRITONSERVER_MetricsDelete(TRITONSERVER_Metrics *metrics)
{
    wk_document_free((wk_document *)metrics);
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_ServerInferAsync(TRITONSERVER_Server *server,
                                                  TRITONSERVER_InferenceRequest *inference_request,
                                                  TRITONSERVER_InferenceTrace *trace)
{
    API_TRY(wk_server_check_running(server));
    return wk_error_out(wk_acting_model(server) ? wk_inner_call_submit(inference_request, &trace)
                                                : wk_request_submit(inference_request, &trace));
}

void WHELK_TurnBegin(void)
{
    wk_turn_begin();
}

void WHELK_TurnEnd(void)
{
    wk_turn_end();
}

void WHELK_BurstBegin(void)
{
    wk_burst_begin();
}

void WHELK_BurstEnd(void)
{
    wk_burst_end();
}

bool WHELK_AtBurstEnd(void (*work)(void))
{
    return wk_burst_put_off(work);
}

bool WHELK_ModelThreadsAreIdle(void)
{
    return wk_dispatchers_are_idle();
}
