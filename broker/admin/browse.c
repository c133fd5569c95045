/* Showing a queue's waiting messages. */
#include "broker/admin/call.h"
#include "broker/protocols/neutral.h"
#include "broker/session/consumer.h"
#include "common/memory.h"

#include <inttypes.h>

#define BODY_SHOWN_MAX (64 * KIB)
#define ANSWER_SIZE_MAX (1 * MIB) /* of bodies and properties; one message may pass it */

enum {
    SHOWN_USUALLY = 20,
    SHOWN_MAX = 1000,
    UTF8_TAIL_MAX = 3,
};

struct browse {
    struct call *call;
    struct session_consumer consumer;
    json_t *messages;
    uint64_t limit;
    size_t bytes;
    bool is_complete;
};

static json_t *json_of_properties(const Native__Properties *properties)
{
    json_t *object = json_object();
    for (size_t i = 0; i < properties->n_items; i++)
        json_set_value(object, properties->items[i]->name, neutral_value(properties->items[i]));
    return object;
}

static json_t *json_of_death(const struct history *history)
{
    static const char *const reasons[] = {[DEATH_REJECTED] = "rejected",
                                          [DEATH_EXPIRED] = "expired",
                                          [DEATH_DELIVERY_LIMIT] = "delivery-limit",
                                          [DEATH_OVERFLOW] = "length-limit"};
    return history->death == DEATH_NONE
               ? json_null()
               : json_pack("{ss so so}", "reason", reasons[history->death], "origin",
                           json_of_destination(history->origin), "cause", json_of_text(history->cause));
}

/* A cut may fall inside a character. */
static void add_body(json_t *message, struct bytes body)
{
    size_t shown = MINIMUM(body.size, BODY_SHOWN_MAX);
    json_t *text = json_stringn((const char *)body.data, shown);
    for (size_t less = 1; text == NULL && shown < body.size && less <= UTF8_TAIL_MAX; less++)
        text = json_stringn((const char *)body.data, shown - less);
    json_object_set_new(message, "body_size", json_integer((json_int_t)body.size));
    json_object_set_new(message, text != NULL ? "body" : "body_base64",
                        text != NULL ? text : json_of_base64((struct bytes){body.data, shown}));
}

static bool has_room(const struct browse *browse)
{
    return json_array_size(browse->messages) < browse->limit && browse->bytes < ANSWER_SIZE_MAX;
}

static bool show(void *arg, const struct delivery *delivery)
{
    struct browse *browse = arg;
    const struct envelope *envelope = delivery->envelope;
    struct neutral neutral = neutral_of(browse->call->admin->host, delivery);
    struct arena arena;
    arena_init(&arena);
    /* The id is text, since it can be too large for JavaScript's numbers. */
    json_t *message = json_pack(
        "{so sb sI sb si sI so so so}", "id", json_sprintf("%" PRIu64, delivery->sequence), "redelivered",
        delivery->redelivered, "deliveries", (json_int_t)delivery->deliveries, "persistent",
        !envelope->non_persistent, "priority", (int)envelope->priority, "timestamp_ms",
        (json_int_t)envelope->timestamp_ms, "expires_ms",
        envelope_deadline_ms(envelope) != 0 ? json_integer((json_int_t)envelope->expires_ms) : json_null(),
        "death", json_of_death(&delivery->history), "properties",
        json_of_properties(neutral_properties(&neutral, &arena)));
    add_body(message, neutral.body);
    json_array_append_new(browse->messages, message);
    browse->bytes += neutral.properties_size + MINIMUM(neutral.body.size, BODY_SHOWN_MAX);
    arena_reset(&arena);
    blob_unref(neutral.payload);
    return has_room(browse);
}

static void on_dry(void *arg)
{
    struct browse *browse = arg;
    browse->is_complete = true;
}

static void release(struct call *call)
{
    struct browse *browse = call->work;
    json_decref(browse->messages);
    free(browse);
}

static void step(struct call *call)
{
    struct browse *browse = call->work;
    if (browse->is_complete || !has_room(browse))
        call_answer(call, HTTP_OK,
                    json_pack("{sO sb}", "messages", browse->messages, "complete", browse->is_complete));
}

void serve_browse(struct call *call)
{
    static const struct consumer_ops ops = {show, on_dry};
    struct destination place;
    struct queue_facts facts;
    struct error err;
    uint64_t limit;
    if (!call_queue(call, &place, &facts) || !call_number(call, "limit", SHOWN_USUALLY, SHOWN_MAX, &limit))
        return;
    struct browse *browse = NEW(struct browse);
    *browse = (struct browse){.call = call, .messages = json_array(), .limit = limit};
    call->work = browse;
    call->release = release;
    struct consumer_spec spec = {
        .destination = place,
        .is_literal = true,
        .selector = http_parameter(call->request, "selector"),
        .prefetch = {SHOWN_MAX, 0},
        .is_browser = true,
        .is_passing = true,
        .on_cancel = on_dry,
        .ops = &ops,
        .arg = browse,
    };
    int rc = session_consume(&browse->consumer, &call->session, spec, &err);
    if (rc != 0) {
        call_refuse(call, rc, &err);
        return;
    }
    if (has_room(browse))
        session_consumer_want(&browse->consumer, true);
    call_go_on(call, step);
}
