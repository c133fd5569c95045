#include "broker/admin/call.h"

#include "broker/protocols/amqp/declarations.h"
#include "broker/protocols/neutral.h"
#include "broker/session/destinations.h"
#include "common/log.h"
#include "proto/limits.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#define STREAM_PREFIX "stream:"

enum {
    POLL_MS = 2,
    TURN_MS = 10, /* for all calls together, between two polls */
    LISTED_USUALLY = 100,
    LISTED_MAX = 1000,
};

static void release_work(struct call *call)
{
    session_leave(&call->session, ENDING_BLAMELESS);
    if (call->release != NULL)
        call->release(call);
    call->release = NULL;
    call->step = NULL;
}

static void call_free(struct call *call)
{
    if (call->admin->commander == call)
        call->admin->commander = NULL;
    login_abandon(call->admin->host->logins, &call->login);
    user_unref(call->session.user);
    list_remove(&call->node);
    json_decref(call->answer);
    free(call);
}

void call_answer_with(struct call *call, unsigned status, const char *type, struct bytes body)
{
    release_work(call);
    http_respond(call->request, status, type, body);
    call_free(call);
}

void call_answer_gradually(struct call *call, const char *type, const struct http_stream *stream)
{
    release_work(call);
    http_respond_gradually(call->request, type, stream);
    call_free(call);
}

void call_pass_on(struct call *call, void (*take)(void *admin, struct conn *conn))
{
    http_pass_on(call->request, take, call->admin);
    call_free(call);
}

bool call_must_wait(const struct call *call)
{
    const struct host *host = call->admin->host;
    return host->is_draining || host->config.is_congested(host->config.arg);
}

const char *call_actor(const struct call *call)
{
    return call->session.user->spec.name[0] != '\0' ? call->session.user->spec.name : "an operator";
}

static void answer_if_committed(struct call *call)
{
    if (!session_is_committed(&call->session))
        return;
    char *text = json_dumps(call->answer, JSON_COMPACT);
    ASSERT(text != NULL);
    size_t size = strlen(text);
    text[size] = '\n';
    call_answer_with(call, call->status, "application/json", (struct bytes){(uint8_t *)text, size + 1});
    free(text);
}

/* Starting the timer anew for each call would let a stream of quick ones put it off for ever. */
static void poll_soon(struct admin *admin)
{
    if (!admin->is_polling)
        timer_start(admin->poll, POLL_MS);
    admin->is_polling = true;
}

void call_go_on(struct call *call, void (*step)(struct call *call))
{
    call->step = step;
    poll_soon(call->admin);
}

void call_answer(struct call *call, unsigned status, json_t *value)
{
    release_work(call);
    json_decref(call->answer);
    call->answer = value;
    call->status = status;
    if (call->session.is_admitted)
        session_await_commit(&call->session);
    call_go_on(call, answer_if_committed);
    answer_if_committed(call);
}

void call_fail(struct call *call, unsigned status, const char *format, ...)
{
    struct error err;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err.text, sizeof err.text, format, arguments);
    va_end(arguments);
    call_answer(call, status, json_pack("{so}", "error", json_of_text(err.text)));
}

void call_refuse(struct call *call, int rc, const struct error *err)
{
    unsigned status = rc == ERR_DENIED                        ? HTTP_FORBIDDEN
                      : rc == ERR_NOT_FOUND                   ? HTTP_NOT_FOUND
                      : rc == ERR_INVALID || rc == ERR_SYNTAX ? HTTP_BAD_REQUEST
                                                              : HTTP_CONFLICT;
    call_fail(call, status, "%s", err->text);
}

void call_conclude(struct call *call, int rc, const struct error *err, const char *deed, const char *name)
{
    if (rc != 0) {
        call_refuse(call, rc, err);
        return;
    }
    log_info("%s has %s %s", call_actor(call), deed, name);
    call_answer(call, HTTP_OK, json_object());
}

void call_take_turn(struct call *call, void (*step)(struct call *call))
{
    struct admin *admin = call->admin;
    uint64_t began_ms = loop_now_ms(admin->host->loop);
    if (admin->turn_ms >= TURN_MS) {
        call_go_on(call, step);
        return;
    }
    step(call);
    admin->turn_ms += loop_now_ms(admin->host->loop) - began_ms;
    poll_soon(admin);
}

void calls_poll(void *arg)
{
    struct admin *admin = arg;
    size_t count = 0;
    LIST_FOR_EACH (node, &admin->calls)
        count++;
    for (admin->turn_ms = 0; count > 0 && admin->turn_ms < TURN_MS && !list_is_empty(&admin->calls);
         count--) {
        struct call *call = CONTAINER_OF(admin->calls.next, struct call, node);
        list_move_to_end(&admin->calls, &call->node);
        if (call->step != NULL)
            call_take_turn(call, call->step);
    }
    admin->is_polling = false;
    if (!list_is_empty(&admin->calls) || admin->turn_ms > 0)
        poll_soon(admin);
}

void calls_abort(struct admin *admin, bool only_those_of_the_core, const char *reason)
{
    LIST_FOR_ITEMS (struct call, call, &admin->calls, node) {
        if (call->core == NULL && only_those_of_the_core)
            continue;
        release_work(call);
        call->core = NULL;
        session_withdraw(&call->session);
        call_answer(call, HTTP_UNAVAILABLE,
                    json_pack("{ss+ sb}", "error", reason,
                              "; the request may have taken effect, in whole or in part", "uncertain", true));
    }
}

bool call_number(struct call *call, const char *name, uint64_t fallback, uint64_t most, uint64_t *number)
{
    const char *text = http_parameter(call->request, name);
    char *end = NULL;
    *number = text != NULL ? strtoull(text, &end, 10) : fallback;
    if (text == NULL || (text[0] >= '0' && text[0] <= '9' && *end == '\0' && *number <= most))
        return true;
    call_fail(call, HTTP_BAD_REQUEST, "%s must be a number up to %" PRIu64, name, most);
    return false;
}

void call_answer_page(struct call *call, const struct paged_list *list, struct buffer *items)
{
    size_t total = items->size / list->item_size;
    uint64_t offset;
    uint64_t limit;
    if (call_number(call, "offset", 0, UINT32_MAX, &offset) &&
        call_number(call, "limit", LISTED_USUALLY, LISTED_MAX, &limit)) {
        json_t *page = json_array();
        if (list->page_max != 0)
            limit = MINIMUM(limit, list->page_max);
        if (list->compare != NULL && total > 1)
            qsort(items->data, total, list->item_size, list->compare);
        for (size_t i = offset; i < total && i < offset + limit; i++)
            json_array_append_new(page, list->describe(call, items->data + i * list->item_size));
        call_answer(call, HTTP_OK, json_pack("{so so}", "total", json_of_count(total), list->key, page));
    }
    buffer_release(items);
}

static bool parse_destination(struct destination *destination, const char *text)
{
    if (!text_begins_with(text, STREAM_PREFIX))
        return reply_parse(destination, text) &&
               (destination->kind == KIND_QUEUE || destination->kind == KIND_TOPIC);
    *destination = (struct destination){KIND_STREAM, "", text + strlen(STREAM_PREFIX)};
    return true;
}

bool call_destination(struct call *call, const char *name, struct destination *destination)
{
    const char *text = http_parameter(call->request, name);
    if (text != NULL && parse_destination(destination, text) &&
        strlen(destination->name) <= DESTINATION_NAME_MAX)
        return true;
    call_fail(call, HTTP_BAD_REQUEST,
              "%s must be queue:NAME, topic:NAME or stream:NAME, with a name of up to %d bytes", name,
              DESTINATION_NAME_MAX);
    return false;
}

const char *call_vhost(const struct call *call)
{
    const char *host = http_parameter(call->request, "vhost");
    return host != NULL ? vhost_from_text(host) : "";
}

bool call_queue(struct call *call, struct destination *place, struct queue_facts *facts)
{
    struct error err;
    if (!call_destination(call, "destination", place))
        return false;
    place->vhost = call_vhost(call);
    if (place->kind != KIND_QUEUE)
        call_fail(call, HTTP_BAD_REQUEST,
                  place->kind == KIND_STREAM
                      ? "this is for queues; a stream keeps its messages by age and size"
                      : "only a queue holds messages");
    else if (session_check_queue(&call->session, *place, &err) != 0)
        call_refuse(call, ERR_DENIED, &err);
    else if (place->vhost[0] == '\0' && strcmp(place->name, SCHEDULE_NAME) == 0)
        call_fail(call, HTTP_BAD_REQUEST,
                  "%s holds delayed messages; `tandemq receive` lists or cancels them", SCHEDULE_NAME);
    else if (strlen(place->vhost) > DESTINATION_NAME_MAX ||
             !session_inspect_queue(&call->session, *place, facts))
        call_fail(call, HTTP_NOT_FOUND, "the queue %s does not exist", place->name);
    else
        return true;
    return false;
}

json_t *json_of_destination(struct destination destination)
{
    struct error text;
    error_format(&text, "%s%s",
                 destination.kind == KIND_STREAM ? STREAM_PREFIX : reply_prefix(destination.kind),
                 destination.name);
    return json_of_text(text.text);
}

json_t *json_of_age(const struct admin *admin, uint64_t since_ms)
{
    uint64_t now_ms = loop_wall_ms(admin->host->loop);
    return since_ms == 0 ? json_null() : json_integer((json_int_t)(now_ms - MINIMUM(since_ms, now_ms)));
}
