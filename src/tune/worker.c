/* worker.c: see worker.h. */
#include "tune/worker.h"

#include <errno.h>
#include <unistd.h>

typedef struct {
    TRITONSERVER_ServerOptions *options;
    wk_driver driver;
    wk_buf samples; /* the bytes of the driver's */
    wk_arena arena;
} worker;

static bool read_all(int fd, void *to, size_t size)
{
    for (char *at = to; size;) {
        ssize_t count = TEMP_FAILURE_RETRY(read(fd, at, size));
        if (count <= 0)
            return false;
        at += count;
        size -= (size_t)count;
    }
    return true;
}

static bool write_all(int fd, const void *from, size_t size)
{
    for (const char *at = from; size;) {
        ssize_t count = TEMP_FAILURE_RETRY(write(fd, at, size));
        if (count <= 0)
            return false;
        at += count;
        size -= (size_t)count;
    }
    return true;
}

static wk_error *load(worker *self, const char *json)
{
    wk_driver *driver = &self->driver;
    WK_TRY(wk_api(TRITONSERVER_ServerNew(&driver->server, self->options)));
    if (!*json)
        return wk_api(TRITONSERVER_ServerLoadModel(driver->server, driver->model));
    TRITONSERVER_Parameter *config =
        TRITONSERVER_ParameterNew("config", TRITONSERVER_PARAMETER_STRING, json);
    if (!config)
        return wk_error_no_memory();
    const TRITONSERVER_Parameter *parameters[] = {config};
    wk_error *err = wk_api(
        TRITONSERVER_ServerLoadModelWithParameters(driver->server, driver->model, parameters, 1));
    TRITONSERVER_ParameterDelete(config);
    return err;
}

static wk_error *describe(const wk_driver *driver, bool wants_config, wk_buf *out)
{
    TRITONSERVER_Message *message;
    WK_TRY(wk_api(wants_config ? TRITONSERVER_ServerModelConfig(driver->server, driver->model, -1,
                                                                1, &message)
                               : WHELK_ServerStatus(driver->server, &message)));
    wk_str json;
    wk_error *err = wk_api(TRITONSERVER_MessageSerializeToJson(message, &json.ptr, &json.len));
    if (!err)
        wk_buf_add_str(out, json);
    wk_api_ignore(TRITONSERVER_MessageDelete(message));
    return err;
}

/* May take the bytes that came with the order. */
static wk_error *obey(worker *self, const wk_order *order, wk_buf *bytes, wk_buf *out)
{
    wk_tune_point point = {0};
    switch (order->kind) {
    case WK_ORDER_LOAD:
        return load(self, wk_buf_text(bytes));
    case WK_ORDER_STATUS:
    case WK_ORDER_CONFIG:
        return describe(&self->driver, order->kind == WK_ORDER_CONFIG, out);
    case WK_ORDER_SAMPLES:
        wk_buf_fini(&self->samples);
        self->samples = *bytes;
        *bytes = (wk_buf){0};
        return wk_tensors_unpack(wk_buf_str(&self->samples), &self->arena, &self->driver.samples);
    case WK_ORDER_ANSWER:
        return wk_driver_answer(&self->driver, order->window.count, order->window.level,
                                order->kinds, out);
    case WK_ORDER_MEASURE:
        WK_TRY(wk_driver_measure(&self->driver, &order->window, &point));
        wk_buf_add(out, &point, sizeof point);
    }
    return NULL;
}

static bool serve_one(worker *self, int socket)
{
    wk_order order;
    wk_buf bytes = {0};
    wk_buf given = {0};
    bool is_open = read_all(socket, &order, sizeof order) && wk_buf_reserve(&bytes, order.size) &&
                   read_all(socket, bytes.ptr, order.size);
    if (is_open) {
        bytes.len = order.size;
        wk_error *err = obey(self, &order, &bytes, &given);
        if (!err && given.failed)
            err = wk_error_no_memory();
        wk_str body = err ? wk_str_of(err->message) : wk_buf_str(&given);
        wk_order_reply reply = {.failed = err != NULL, .size = body.len};
        is_open = write_all(socket, &reply, sizeof reply) && write_all(socket, body.ptr, body.len);
        wk_error_free(err);
    }
    wk_buf_fini(&bytes);
    wk_buf_fini(&given);
    return is_open;
}

void wk_worker_serve(int socket, TRITONSERVER_ServerOptions *options, const char *model)
{
    worker self = {.options = options, .driver.model = model};
    while (serve_one(&self, socket))
        continue;
    if (self.driver.server)
        wk_api_ignore(TRITONSERVER_ServerDelete(self.driver.server));
    wk_buf_fini(&self.samples);
    wk_arena_fini(&self.arena);
}
