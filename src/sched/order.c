/* order.c: see order.h. */
#include "sched/order.h"

/* Delivers one thing that is due, with the lock dropped meanwhile. False if nothing is. */
static bool deliver_next(wk_order *order)
{
    if (wk_list_empty(&order->waiting))
        return false;
    wk_factory *factory = WK_CONTAINER_OF(order->waiting.next, wk_factory, held.link);
    wk_list *link = wk_list_pop(&factory->held.responses);
    if (!link && !factory->held.is_final)
        return false;
    wk_response *response = link ? WK_CONTAINER_OF(link, wk_response, held.link) : NULL;
    uint32_t flags = response ? response->held.flags : TRITONSERVER_RESPONSE_COMPLETE_FINAL;
    bool is_final = flags & TRITONSERVER_RESPONSE_COMPLETE_FINAL;
    if (is_final)
        wk_list_remove(&factory->held.link);

    pthread_mutex_unlock(&order->lock);
    wk_factory_deliver(factory, response, flags);
    if (is_final)
        wk_factory_unref(factory);
    pthread_mutex_lock(&order->lock);
    return true;
}

static void deliver_and_unlock(wk_order *order)
{
    if (!order->is_delivering) {
        order->is_delivering = true;
        while (deliver_next(order))
            continue;
        order->is_delivering = false;
    }
    pthread_mutex_unlock(&order->lock);
}

static void take(wk_detour *detour, wk_factory *factory, wk_response *response, uint32_t flags)
{
    wk_order *order = WK_CONTAINER_OF(detour, wk_order, detour);
    wk_factory_ref(factory); /* keeps the model, and so the order, through the last delivery */
    pthread_mutex_lock(&order->lock);
    if (response) {
        response->held.flags = flags;
        wk_list_append(&factory->held.responses, &response->held.link);
    }
    factory->held.is_final |= flags & TRITONSERVER_RESPONSE_COMPLETE_FINAL;
    deliver_and_unlock(order);
    wk_factory_unref(factory);
}

void wk_order_init(wk_order *order)
{
    *order = (wk_order){.detour.take = take, .lock = PTHREAD_MUTEX_INITIALIZER};
    wk_list_init(&order->waiting);
}

void wk_order_fini(wk_order *order)
{
    pthread_mutex_destroy(&order->lock);
}

void wk_order_enrol(wk_order *order, wk_factory *factory)
{
    factory->detour = &order->detour;
    factory->held.is_final = false;
    wk_list_init(&factory->held.responses);
    pthread_mutex_lock(&order->lock);
    wk_list_append(&order->waiting, &wk_factory_ref(factory)->held.link);
    pthread_mutex_unlock(&order->lock);
}

void wk_order_excuse(wk_order *order, wk_factory *factory)
{
    factory->detour = NULL;
    pthread_mutex_lock(&order->lock);
    wk_list_remove(&factory->held.link);
    deliver_and_unlock(order);
    wk_factory_unref(factory);
}
