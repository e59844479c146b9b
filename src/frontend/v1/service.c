/* service.c: see service.h. */
#include "frontend/v1/service.h"

#include "base/clock.h"
#include "bridge/library.h"
#include "config/message_json.h"
#include "frontend/keys.h"

#include "grpc_service.pb-c.h"

/* Clients refuse a header of more than 64 KiB, and an escape takes four characters. */
#define MAX_HEADER_MESSAGE ((size_t)12 << 10)

static wk_error *read_metadata(wk_v1_service *service, TRITONSERVER_Message *metadata)
{
    wk_str json;
    ProtobufCMessage *message;
    WK_TRY(wk_api(TRITONSERVER_MessageSerializeToJson(metadata, &json.ptr, &json.len)));
    WK_TRY(wk_message_from_json(&inference__server_metadata_response__descriptor, json,
                                WK_UNKNOWN_KEYS_SKIP, &service->arena, &message));
    service->id = ((Inference__ServerMetadataResponse *)message)->name;
    service->version = ((Inference__ServerMetadataResponse *)message)->version;
    return NULL;
}

wk_error *wk_v1_service_new(TRITONSERVER_Server *server, wk_v1_service **out)
{
    *out = NULL;
    TRITONSERVER_Message *metadata;
    WK_TRY(wk_api(TRITONSERVER_ServerMetadata(server, &metadata)));
    wk_v1_service *service = wk_zalloc(sizeof *service);
    wk_error *err = service ? read_metadata(service, metadata) : wk_error_no_memory();
    wk_api_ignore(TRITONSERVER_MessageDelete(metadata));
    if (err) {
        wk_v1_service_free(service);
        return err;
    }
    service->start_ns = wk_now_ns();
    *out = service;
    return NULL;
}

void wk_v1_service_free(wk_v1_service *service)
{
    if (service)
        wk_arena_fini(&service->arena);
    free(service);
}

static WK_COLD void put_failure(wk_v1_writer *w, const wk_error *err)
{
    static const struct {
        int number;
        const char *name;
    } codes[] = {
        [WK_UNKNOWN] = {2, "UNKNOWN"},
        [WK_INTERNAL] = {3, "INTERNAL"},
        [WK_NOT_FOUND] = {4, "NOT_FOUND"},
        [WK_INVALID_ARG] = {5, "INVALID_ARG"},
        [WK_UNAVAILABLE] = {6, "UNAVAILABLE"},
        [WK_UNSUPPORTED] = {7, "UNSUPPORTED"},
        [WK_ALREADY_EXISTS] = {8, "ALREADY_EXISTS"},
        [WK_CANCELLED] = {6, "UNAVAILABLE"},
    };
    /* A backend may make an error with any number for a code. */
    size_t code = (unsigned)err->code < WK_COUNT_OF(codes) ? err->code : WK_UNKNOWN;
    if (wk_error_is_denial(err))
        code = WK_UNAVAILABLE; /* as for a missing secret: this API has no better one */
    wk_v1_put_word(w, WK_V1_KEY("code", 1), codes[code].number, wk_str_of(codes[code].name));

    wk_str message = wk_str_of(err->message);
    if (w->form == WK_V1_LINE && message.len > MAX_HEADER_MESSAGE) {
        const char *cut = wk_arena_textf(w->arena, "%.*s...", (int)MAX_HEADER_MESSAGE, message.ptr);
        message = cut ? wk_str_of(cut) : (wk_str){message.ptr, MAX_HEADER_MESSAGE};
    }
    if (message.len)
        wk_v1_put_string(w, WK_V1_KEY("msg", 2), message);
}

void wk_v1_put_status(wk_v1_writer *w, wk_v1_service *service, const wk_error *err)
{
    if (err)
        put_failure(w, err);
    else
        wk_v1_put_word(w, WK_V1_KEY("code", 1), 1, WK_STR("SUCCESS"));
    if (*service->id)
        wk_v1_put_string(w, WK_V1_KEY("server_id", 3), wk_str_of(service->id));
    wk_v1_put_unsigned(
        w, WK_V1_KEY("request_id", 4),
        1 + atomic_fetch_add_explicit(&service->last_request_id, 1, memory_order_relaxed));
}
