/* Consumers, browsers, pulls and deliveries. */
#include "broker/model/names.h"
#include "broker/protocols/openwire/connection.h"
#include "broker/session/destinations.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    CONNECTION_SESSION = -1, /* of consumers that belong to no JMS session */
    /* The client handles its own advisories as they arrive. They go out even when the connection is full,
     * because it refuses to reply to a temporary destination that it has not heard of. */
    OWN_ADVISORIES_PREFETCH = 4096,
    CONSUMER_NAME_SIZE = CONNECTION_ID_MAX + 2 * sizeof ":-9223372036854775808",
};

static bool takes_more(const struct jms_consumer *consumer)
{
    return consumer->is_browser ? consumer->credit > 0 && !consumer->is_browsed
                                : consumer->prefetch > 0 || consumer->is_pulling;
}

void jms_consumer_update(struct jms_consumer *consumer)
{
    session_consumer_want(&consumer->base, takes_more(consumer));
}

struct outgoing_context server_outgoing_context(const struct openwire_server *server, unsigned version)
{
    return (struct outgoing_context){version, server->producer_name, server->service.host, 0, false};
}

/* Without a message it ends a pull or a browse. */
static void dispatch(struct jms_consumer *consumer, const struct outgoing *outgoing)
{
    struct connection *connection = consumer->connection;
    struct member_key key = consumer->member.key;
    struct wire_command command = {
        .type = TYPE_MESSAGE_DISPATCH,
        .dispatch.consumer = {TYPE_CONSUMER_ID, connection->id, key.session, key.value},
    };
    if (outgoing != NULL) {
        command.dispatch.destination = outgoing->command.message.destination;
        command.dispatch.message = &outgoing->command;
        command.dispatch.redeliveries = outgoing->command.message.redeliveries;
    }
    connection_write(connection, client_output(&connection->client), &command, outgoing);
    consumer->is_pulling = false;
}

static bool deliver(void *arg, const struct delivery *delivery)
{
    struct jms_consumer *consumer = arg;
    struct connection *connection = consumer->connection;
    struct outgoing_context context = server_outgoing_context(server_of(connection), connection->version);
    struct outgoing outgoing;
    context.tag = ++server_of(connection)->last_tag;
    context.is_audited = connection->is_fault_tolerant && !consumer->is_browser;
    outgoing_open(&outgoing, delivery, &context);
    dispatch(consumer, &outgoing);
    outgoing_close(&outgoing);
    consumer->credit -= consumer->credit > 0;
    if (!consumer->is_browser)
        dispatched_add(&consumer->dispatched, context.tag, delivery->sequence, delivery->envelope->priority);
    return takes_more(consumer);
}

static void on_dry(void *arg)
{
    struct jms_consumer *consumer = arg;
    consumer->is_browsed = consumer->is_browser;
    dispatch(consumer, NULL);
}

static void set_prefetch(struct jms_consumer *consumer, int32_t prefetch)
{
    consumer->prefetch =
        consumer->base.is_incidental ? OWN_ADVISORIES_PREFETCH : (uint32_t)MAXIMUM(prefetch, 0);
    consumer->credit = consumer->prefetch;
    consumer->may_be_held = false;
    /* One that pulls is paused between its pulls. */
    session_consumer_set_prefetch(
        &consumer->base, (struct prefetch){consumer->prefetch > 0 ? consumer->prefetch : UINT32_MAX, 0});
    jms_consumer_update(consumer);
}

static int open_in_core(struct jms_consumer *consumer, const struct consumer_info *info,
                        struct destination destination, struct error *err)
{
    static const struct consumer_ops ops = {deliver, on_dry};
    struct connection *connection = consumer->connection;
    const char *durable_name = connection_text(connection, info->subscription);
    char name[CONSUMER_NAME_SIZE];
    snprintf(name, sizeof name, "%s:%" PRId64 ":%" PRId64, connection_text(connection, connection->id),
             info->id.session, info->id.value);
    struct consumer_spec spec = {
        .destination = destination,
        .selector = connection_text(connection, info->selector),
        .subscriber = {session_of(connection)->client_id, durable_name != NULL ? durable_name : name,
                       durable_name != NULL, info->no_local, connection->id_hash},
        .priority = info->priority,
        .is_exclusive = info->is_exclusive,
        .is_browser = info->is_browser,
        .wants_notices = destination_is_advisory(destination),
        .label = name,
        .ops = &ops,
        .arg = consumer,
    };
    if (destination.kind >= KIND_TEMPORARY_QUEUE && !session_owns(session_of(connection), destination))
        return error_set(err, ERR_NOT_FOUND, "the temporary destination is gone, or is another connection's");
    return session_consume(&consumer->base, session_of(connection), spec, err);
}

static enum custody custody_of(void *consumer, uint64_t sequence)
{
    return session_custody(&((struct jms_consumer *)consumer)->base, sequence);
}

static int add_consumer(struct connection *connection, const struct wire_command *command, struct error *err)
{
    const struct consumer_info *info = &command->consumer;
    struct destination destination = connection_destination(connection, &info->destination);
    bool is_of_topic = kind_is_topic(destination.kind);
    struct jms_consumer *consumer = NEW(struct jms_consumer);
    *consumer = (struct jms_consumer){
        .connection = connection,
        .is_browser = info->is_browser,
        .is_restored = connection->may_be_replaying,
        .dispatched = {custody_of, consumer, .may_have_copies = connection->may_be_replaying,
                       .is_transient = is_of_topic && info->subscription.data == NULL,
                       .sorts_in_transactions = connection->sorts_in_transactions},
        .copies_since_ms = loop_now_ms(connection->client.host->loop),
        .base.is_incidental =
            info->id.session == CONNECTION_SESSION && info->no_local && destination_is_advisory(destination),
    };
    /* That is the client library's watch on temporary destinations. */
    consumer->base.ignores_room = consumer->base.is_incidental;
    int rc = open_in_core(consumer, info, destination, err);
    if (rc != 0) {
        free(consumer);
        return rc;
    }
    member_add(connection, MEMBER_CONSUMER, &consumer->member, &info->id);
    connection->has_consumed |= !consumer->base.is_incidental && !consumer->is_browser;
    if (destination_is_advisory(destination))
        advisories_catch_up(server_of(connection), consumer->base.consumer, destination);
    else
        presence_begin(server_of(connection), &consumer->member.presence, command, &destination);
    set_prefetch(consumer, info->prefetch);
    if (consumer->is_restored && info->prefetch == 0 && consumer->base.is_incidental)
        reset_note_hold(connection);
    consumer->may_be_held = consumer->is_restored && info->prefetch == 0 && !consumer->base.is_incidental;
    return 0;
}

int connection_on_consumer_info(struct connection *connection, const struct wire_command *command)
{
    struct error err;
    if (!member_is_new(connection, MEMBER_CONSUMER, command, &command->consumer.id))
        return 0;
    bool is_private = command->consumer.destination.type == TYPE_TEMPORARY_QUEUE &&
                      session_owns(session_of(connection),
                                   connection_destination(connection, &command->consumer.destination));
    return (is_private ? connection_conclude_privately : connection_conclude)(
        connection, command, add_consumer(connection, command, &err), &err);
}

/* The client may have closed a consumer since it sent one of these, so an unknown one is no error. */

int connection_on_consumer_control(struct connection *connection, const struct wire_command *command)
{
    struct jms_consumer *consumer = member_find(connection, MEMBER_CONSUMER, &command->control.consumer);
    if (consumer != NULL)
        set_prefetch(consumer, command->control.prefetch);
    return connection_confirm(connection, command);
}

static void end_pull(void *arg)
{
    struct jms_consumer *consumer = arg;
    if (consumer->is_pulling)
        session_consumer_ask_if_dry(&consumer->base);
}

/* A pull that is due already is left so: the client takes its answer for the newer one's. */
static void begin_pull(struct jms_consumer *consumer, int64_t timeout_ms)
{
    consumer->is_pulling = true;
    if (consumer->pull_timer == NULL)
        consumer->pull_timer = timer_new(consumer->connection->client.host->loop, end_pull, consumer);
    timer_stop(consumer->pull_timer);
    if (timeout_ms < 0)
        end_pull(consumer);
    else if (timeout_ms > 0)
        timer_start(consumer->pull_timer, (uint64_t)timeout_ms);
}

int connection_on_pull(struct connection *connection, const struct wire_command *command)
{
    struct jms_consumer *consumer = member_find(connection, MEMBER_CONSUMER, &command->pull.consumer);
    if (consumer == NULL || consumer->prefetch > 0)
        return connection_confirm(connection, command);
    consumer->may_be_held = false;
    if (consumer->is_browser)
        consumer->credit = 1;
    else
        begin_pull(consumer, command->pull.timeout_ms);
    jms_consumer_update(consumer);
    return connection_confirm(connection, command);
}

static void return_row(struct jms_consumer *consumer, size_t index, enum settlement how)
{
    struct dispatch *row = &consumer->dispatched.rows[index];
    session_settle(&consumer->base, &(struct settle){how, &row->sequence, .count = 1}, ERROR_IGNORED);
}

/* What the application may have seen comes again with a mark, and the rest as new. Only what it has certainly
 * had counts toward the client's limit. */
static void return_held(struct jms_consumer *consumer, uint64_t last, bool is_shared)
{
    struct dispatched *list = &consumer->dispatched;
    dispatched_mark_exposed(list, last, is_shared);
    size_t handed = dispatched_find(list, last);
    for (size_t i = list->start; i < list->count; i++) {
        const struct dispatch *row = &list->rows[i];
        if (!dispatched_holds(list, i))
            continue;
        if (!row->is_seen)
            return_row(consumer, i, SETTLE_UNSEEN);
        else if (row->tag <= list->rolled_back_up_to ||
                 (handed < list->count && i <= handed && row->priority >= list->rows[handed].priority))
            return_row(consumer, i, row->tag > consumer->excused_up_to ? SETTLE_HAND_BACK : SETTLE_UNSURE);
    }
}

/* With `is_shared`, `last_delivered` is the highest of several consumers'. It may have been acknowledged. */
static void remove_consumer(struct jms_consumer *consumer, int64_t last_delivered, bool is_shared,
                            bool quietly)
{
    if (last_delivered > 0)
        return_held(consumer, (uint64_t)last_delivered, is_shared);
    session_consumer_close(&consumer->base,
                           last_delivered == LAST_DELIVERED_NONE ? ENDING_ACCOUNTED : ENDING_IN_ORDER);
    dispatched_release(&consumer->dispatched);
    timer_free(consumer->pull_timer);
    member_remove(consumer->connection, MEMBER_CONSUMER, &consumer->member, quietly);
}

void connection_remove_consumers(struct connection *connection, const struct remove_info *remove,
                                 bool quietly)
{
    size_t count = 0;
    struct jms_consumer *each = member_next(connection, MEMBER_CONSUMER, &remove->id, NULL);
    for (; each != NULL; each = member_next(connection, MEMBER_CONSUMER, &remove->id, &each->member))
        count += !each->base.is_incidental;
    while ((each = member_next(connection, MEMBER_CONSUMER, &remove->id, NULL)) != NULL)
        remove_consumer(each, remove->last_delivered, count > 1, quietly);
}
