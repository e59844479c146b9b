/* visit.c: see visit.h. A visit is one recycled block, with fixed room for each text. */
#include "net/visit.h"

#include "base/clock.h"
#include "base/pool.h"

#include <ctype.h>

#define LONGEST_TEXT 255
#define LONGEST_REQUEST_ID 128
#define NO_STATUS (-1)

struct wk_visit {
    wk_access_lane *lane;
    unsigned references;
    int status;
    uint64_t start_ns;
    uint64_t received;
    uint64_t sent;
    uint64_t message;       /* its place in its stream, from 1; or 0 */
    uint64_t message_count; /* of a stream */
    uint8_t sizes[WK_VISIT_TEXT_COUNT];
    char texts[WK_VISIT_TEXT_COUNT][LONGEST_TEXT];
};

static wk_pool visits = WK_POOL_INIT(sizeof(wk_visit));

static wk_str text_of(const wk_visit *visit, wk_visit_text which)
{
    return (wk_str){visit->texts[which], visit->sizes[which]};
}

void wk_visit_set_text(wk_visit *visit, wk_visit_text which, wk_str text)
{
    size_t size = WK_MIN(text.len, (size_t)LONGEST_TEXT);
    while (size && size < text.len && (text.ptr[size] & 0xc0) == 0x80) /* inside a character */
        size--;
    if (size)
        memcpy(visit->texts[which], text.ptr, size);
    visit->sizes[which] = (uint8_t)size;
}

static wk_visit *new_visit(wk_access_lane *lane)
{
    wk_visit *visit = wk_pool_get(&visits);
    if (!visit) {
        wk_access_lane_add(lane, NULL, NULL);
        return NULL;
    }
    memset(visit, 0, offsetof(wk_visit, texts));
    visit->lane = lane;
    visit->references = 1;
    visit->status = NO_STATUS;
    visit->start_ns = wk_now_ns();
    return visit;
}

static bool is_fit(wk_str id)
{
    if (!id.len || id.len > LONGEST_REQUEST_ID)
        return false;
    for (size_t i = 0; i < id.len; i++)
        if (!id.ptr[i] || !(isalnum((unsigned char)id.ptr[i]) || strchr("-_.:;/+=@|", id.ptr[i])))
            return false;
    return true;
}

wk_visit *wk_visit_begin(wk_conn *conn, wk_str protocol, wk_str request_id)
{
    wk_visit *visit = new_visit(wk_access_log_lane(wk_access_log_in_use, wk_conn_loop(conn)));
    if (!visit)
        return NULL;
    char made[WK_ACCESS_ID_SIZE];
    if (!is_fit(request_id))
        request_id = wk_access_lane_make_id(visit->lane, made);
    wk_visit_set_text(visit, WK_VISIT_REQUEST_ID, request_id);
    wk_visit_set_text(visit, WK_VISIT_PEER, wk_conn_peer(conn));
    wk_visit_set_text(visit, WK_VISIT_PROTOCOL, protocol);
    return visit;
}

wk_visit *wk_visit_begin_message(wk_visit *stream, uint64_t size)
{
    stream->message_count++;
    wk_visit *visit = new_visit(stream->lane);
    if (!visit)
        return NULL;
    for (wk_visit_text which = 0; which <= WK_VISIT_KEY; which++)
        wk_visit_set_text(visit, which, text_of(stream, which));
    visit->message = stream->message_count;
    visit->received = size;
    return visit;
}

wk_str wk_visit_request_id(const wk_visit *visit)
{
    return text_of(visit, WK_VISIT_REQUEST_ID);
}

uint64_t wk_visit_sent(const wk_visit *visit)
{
    return visit->sent;
}

void wk_visit_add_bytes(wk_visit *visit, uint64_t received, uint64_t sent)
{
    visit->received += received;
    visit->sent += sent;
}

void wk_visit_set_status(wk_visit *visit, int status)
{
    if (visit)
        visit->status = status;
}

wk_visit *wk_visit_ref(wk_visit *visit)
{
    visit->references++;
    return visit;
}

void wk_visit_release(wk_visit *visit)
{
    if (--visit->references == 0)
        wk_pool_put(&visits, visit);
}

/* ---- The line ---- */

/* The date and time are worked out once a second. */
static void add_time(wk_buf *out)
{
    static _Thread_local time_t second;
    static _Thread_local char text[sizeof "YYYY-MM-DDThh:mm:ss."];
    uint64_t now_ns = wk_unix_ns();
    if (!*text || second != (time_t)(now_ns / WK_SECOND)) {
        second = (time_t)(now_ns / WK_SECOND);
        struct tm utc;
        strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S.", gmtime_r(&second, &utc));
    }
    char digits[WK_DECIMAL_MAX]; /* a 1, and then the microseconds with their zeros */
    wk_print_u64(digits, (WK_SECOND + now_ns % WK_SECOND) / WK_US);
    wk_buf_add(out, text, sizeof text - 1);
    wk_buf_add(out, digits + 1, 6);
}

static void add_number(wk_buf *out, wk_str lead, uint64_t value)
{
    wk_buf_add_str(out, lead);
    wk_buf_add_u64(out, value);
}

static void add_line(wk_buf *out, const void *argument)
{
#define LEAD(name)                                                                                 \
    {                                                                                              \
        ",\"" name "\":", sizeof(name) + 3                                                         \
    }
    static const wk_str leads[WK_VISIT_TEXT_COUNT] = {
        LEAD("request_id"), LEAD("peer"),  LEAD("protocol"), LEAD("method"), LEAD("path"),
        LEAD("key"),        LEAD("model"), LEAD("version"),  LEAD("id"),     LEAD("error")};
    const wk_visit *visit = argument;
    wk_buf_add_str(out, WK_STR("{\"access\":1,\"time\":\""));
    add_time(out);
    wk_buf_add_str(out, WK_STR("Z\""));
    for (wk_visit_text which = 0; which < WK_VISIT_TEXT_COUNT; which++) {
        if (!visit->sizes[which])
            continue;
        wk_buf_add_str(out, leads[which]);
        wk_buf_add_json_string(out, text_of(visit, which));
    }
    if (visit->message)
        add_number(out, WK_STR(",\"stream_message\":"), visit->message);
    add_number(out, WK_STR(",\"status\":"), (uint64_t)visit->status);
    add_number(out, WK_STR(",\"duration_us\":"), (wk_now_ns() - visit->start_ns) / WK_US);
    add_number(out, WK_STR(",\"bytes_in\":"), visit->received);
    add_number(out, WK_STR(",\"bytes_out\":"), visit->sent);
    wk_buf_add_str(out, WK_STR("}\n"));
}

void wk_visit_write(wk_visit *visit, int status)
{
    if (visit->status == NO_STATUS)
        visit->status = status;
    wk_access_lane_add(visit->lane, add_line, visit);
    wk_visit_release(visit);
}
