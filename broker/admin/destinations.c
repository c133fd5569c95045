/* Listing destinations and consumers; creating, deleting and purging. */
#include "broker/session/destinations.h"
#include "broker/admin/streams.h"
#include "broker/core/stats.h"
#include "broker/core/stream/stream.h"
#include "broker/protocols/amqp/declarations.h"
#include "broker/session/consumer.h"
#include "common/log.h"

struct queue_list {
    const char *match;
    const struct user *user;
    struct buffer items; /* bounded by the core's limit on queues */
};

static bool may_see(const struct user *user, const struct queue_stats *queue)
{
    if (user_is_monitor(user))
        return true;
    bool is_one_topic = queue->destination.kind == KIND_TOPIC && strchr(queue->destination.name, ',') == NULL;
    return (queue->destination.kind == KIND_QUEUE || is_one_topic) &&
           user_check(user, RIGHT_ANY, queue->destination, ERROR_IGNORED) == 0;
}

static void add_queue(void *arg, const struct queue_stats *queue)
{
    struct queue_list *list = arg;
    if ((list->match == NULL || strcasestr(queue->destination.name, list->match) != NULL) &&
        may_see(list->user, queue))
        buffer_append(&list->items, queue, sizeof *queue);
}

static int compare_queues(const void *left, const void *right)
{
    const struct queue_stats *a = left;
    const struct queue_stats *b = right;
    int order = strcmp(a->destination.name, b->destination.name);
    return order != 0 ? order : (a->id > b->id) - (a->id < b->id);
}

static json_t *json_of_queue(const struct call *call, const void *item)
{
    const struct queue_stats *queue = item;
    json_t *subscription =
        queue->subscription == NULL
            ? json_null()
            : json_pack("{so so sb}", "name", json_of_text(queue->subscription), "client_id",
                        json_of_text(queue->client_id), "durable", queue->is_durable);
    return json_pack(
        "{so so so sI sI sI sI sI sI so}", "destination", json_of_destination(queue->destination), "vhost",
        json_of_text(vhost_to_text(queue->destination.vhost)), "subscription", subscription, "waiting",
        (json_int_t)queue->waiting, "unacknowledged", (json_int_t)queue->unacknowledged, "bytes",
        (json_int_t)queue->bytes, "consumers", (json_int_t)queue->consumers, "arrived",
        (json_int_t)queue->arrived, "departed", (json_int_t)queue->departed, "oldest_age_ms",
        json_of_age(call->admin, queue_oldest_ms(call->core, queue->id)));
}

void serve_destinations(struct call *call)
{
    static const struct paged_list paged = {"destinations", sizeof(struct queue_stats), compare_queues,
                                            .describe = json_of_queue};
    struct queue_list list = {.match = http_parameter(call->request, "match"), .user = call->session.user};
    queues_visit_stats(call->core, add_queue, &list);
    call_answer_page(call, &paged, &list.items);
}

static void add_consumer(void *items, const struct consumer_stats *consumer)
{
    buffer_append(items, consumer, sizeof *consumer);
}

/* The one that sits on the oldest message is the slowest. */
static int compare_consumers(const void *left, const void *right)
{
    const struct consumer_stats *a = left;
    const struct consumer_stats *b = right;
    uint64_t a_ms = a->oldest_ms != 0 ? a->oldest_ms : UINT64_MAX;
    uint64_t b_ms = b->oldest_ms != 0 ? b->oldest_ms : UINT64_MAX;
    return a_ms != b_ms ? (a_ms > b_ms) - (a_ms < b_ms) : strcmp(a->label, b->label);
}

static json_t *json_of_consumer(const struct call *call, const void *item)
{
    const struct consumer_stats *consumer = item;
    return json_pack("{so so so so so}", "peer", json_of_text(consumer->label), "destination",
                     json_of_destination(consumer->destination), "unacknowledged",
                     json_of_count(consumer->unacknowledged), "waiting", json_of_count(consumer->waiting),
                     "oldest_age_ms", json_of_age(call->admin, consumer->oldest_ms));
}

void serve_consumers(struct call *call)
{
    static const struct paged_list paged = {"consumers", sizeof(struct consumer_stats), compare_consumers,
                                            .describe = json_of_consumer};
    struct buffer items = {0};
    consumers_visit_stats(call->core, add_consumer, &items);
    call_answer_page(call, &paged, &items);
}

struct search {
    struct destination sought;
    bool is_found;
};

static void compare_with_sought(void *arg, const struct queue_stats *queue)
{
    struct search *search = arg;
    search->is_found |= queue->destination.kind == search->sought.kind &&
                        queue->destination.vhost[0] == '\0' &&
                        strcmp(queue->destination.name, search->sought.name) == 0;
}

static int check_existence(struct call *call, struct destination destination, struct error *err)
{
    struct search search = {destination, false};
    int rc = user_check(call->session.user, RIGHT_ANY, destination, err);
    queues_visit_stats(call->core, compare_with_sought, &search);
    return rc != 0 || search.is_found ? rc
                                      : error_set(err, ERR_NOT_FOUND, "%s does not exist", destination.name);
}

void serve_create(struct call *call)
{
    struct destination destination;
    uint64_t must_exist;
    struct error err;
    if (!call_destination(call, "destination", &destination) ||
        !call_number(call, "existing", 0, 1, &must_exist))
        return;
    if (destination.kind == KIND_STREAM) {
        serve_create_stream(call, destination.name, must_exist);
        return;
    }
    int rc = call_has_stream_settings(call)
                 ? error_set(&err, ERR_INVALID, "only a stream has partitions, and bounds on what it keeps")
             : must_exist ? check_existence(call, destination, &err)
                          : session_create_destination(&call->session, destination, &err);
    call_conclude(call, rc, &err, "created", http_parameter(call->request, "destination"));
}

void serve_delete(struct call *call)
{
    struct destination destination;
    struct destination place;
    struct queue_facts facts;
    struct error err;
    int rc = 0;
    if (!call_destination(call, "destination", &destination))
        return;
    if (call_vhost(call)[0] == '\0' && destination.kind == KIND_STREAM)
        rc = stream_delete(call->core->streams, call->session.user, destination.name, &err);
    else if (call_vhost(call)[0] == '\0')
        rc = session_delete_destination(&call->session, destination, &err);
    else if (!call_queue(call, &place, &facts))
        return;
    else if (facts.consumers > 0 || facts.owner != NULL)
        rc = error_set(&err, ERR_IN_USE, "the queue %s still has a consumer or an owner", place.name);
    else
        rc = session_remove_queue(&call->session, place, &err);
    call_conclude(call, rc, &err, "deleted", http_parameter(call->request, "destination"));
}

void serve_unsubscribe(struct call *call)
{
    const char *name = http_parameter(call->request, "name");
    const char *client_id = http_parameter(call->request, "client_id");
    struct error err;
    if (name == NULL)
        call_fail(call, HTTP_BAD_REQUEST, "name is required");
    else
        call_conclude(call,
                      session_unsubscribe(&call->session, client_id != NULL ? client_id : "", name, &err),
                      &err, "deleted the subscription", name);
}

static void finish_purge(struct call *call)
{
    struct destination place;
    struct queue_facts facts;
    if (call_queue(call, &place, &facts) && !facts.is_purging)
        call_answer(call, HTTP_OK, json_incref(call->answer));
}

void serve_purge(struct call *call)
{
    struct destination place;
    struct queue_facts facts;
    struct error err;
    if (!call_queue(call, &place, &facts))
        return;
    int rc = session_purge_queue(&call->session, place, &err);
    if (rc != 0) {
        call_refuse(call, rc, &err);
        return;
    }
    log_info("%s is purging %s", call_actor(call), http_parameter(call->request, "destination"));
    call->answer = json_pack("{sI}", "purged", (json_int_t)facts.waiting);
    call_go_on(call, finish_purge);
}
