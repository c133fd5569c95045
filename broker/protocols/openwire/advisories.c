/* Advisory topics: messages from the broker about destinations, connections, consumers, producers, and
 * messages that die. None is made unless its topic has a subscriber. */
#include "broker/model/names.h"
#include "broker/protocols/openwire/connection.h"
#include "broker/protocols/openwire/primitives.h"
#include "broker/protocols/openwire/stored.h"
#include "broker/session/destinations.h"
#include "broker/session/sending.h"

#include <stdio.h>

#define PREFIX "ActiveMQ.Advisory."

/* A longer name than this is cut, and so has no subscribers. */
typedef char topic_name[DESTINATION_NAME_MAX + 2];

/* Those whom one topic tells about. */
struct audience {
    UT_hash_handle by_topic;
    struct list members;
    int32_t count;
    const char *count_property; /* or NULL */
    char topic[];
};

struct notice {
    const char *topic;
    struct bytes attachment;
    const char *property; /* optional */
    struct value value;
    struct consumer *only_for; /* optional */
};

static const char *const destination_topics[] = {
    [KIND_QUEUE] = PREFIX "Queue",
    [KIND_TOPIC] = PREFIX "Topic",
    [KIND_TEMPORARY_QUEUE] = PREFIX "TempQueue",
    [KIND_TEMPORARY_TOPIC] = PREFIX "TempTopic",
};

bool destination_is_advisory(struct destination destination)
{
    const char *name = destination.name;
    name += text_begins_with(name, "topic://") ? strlen("topic://") : 0;
    return destination.kind == KIND_TOPIC && text_begins_with(name, PREFIX);
}

/* A comma would make it composite, and is written as ActiveMQ does. */
static const char *name_topic(topic_name out, const char *subject, struct destination destination)
{
    const char *kind = kind_is_topic(destination.kind) ? "Topic" : "Queue";
    size_t size = (size_t)snprintf(out, sizeof(topic_name), PREFIX "%s.%s.", subject, kind);
    for (const char *rest = destination.name; *rest != '\0' && size < sizeof(topic_name);) {
        int part = (int)strcspn(rest, ",");
        bool has_comma = rest[part] == ',';
        size += (size_t)snprintf(out + size, sizeof(topic_name) - size, "%.*s%s", part, rest,
                                 has_comma ? "&sbquo;" : "");
        rest += part + has_comma;
    }
    return out;
}

static void publish(struct openwire_server *server, const struct notice *notice)
{
    struct buffer properties = {0};
    struct buffer payload = {0};
    struct error ignored; /* such as a topic with a wildcard in its name, which nobody can send to */
    uint64_t now_ms = loop_wall_ms(server->service.host->loop);
    primitives_begin(&properties);
    primitives_add_text(&properties, "originBrokerId", server->producer_name);
    primitives_add_text(&properties, "originBrokerName", server->service.host->config.broker_name);
    primitives_add_text(&properties, "originBrokerURL", server_url(server, (char[SERVER_URL_SIZE]){0}));
    if (notice->property != NULL)
        primitives_add(&properties, bytes_of_text(notice->property), notice->value);
    struct wire_message message = {
        .jms_type = bytes_of_text("Advisory"),
        .properties = buffer_bytes(&properties),
        .attachment = notice->attachment,
        .broker_in_ms = (int64_t)now_ms,
    };
    stored_write(&payload, &(struct wire_command){.type = TYPE_MESSAGE, .message = message});
    struct send send = {
        .destination = {KIND_TOPIC, "", notice->topic},
        .envelope = {.timestamp_ms = now_ms, .format = FORMAT_OPENWIRE, .non_persistent = true},
        .payload = buffer_bytes(&payload),
        .is_notice = true,
        .only_for = notice->only_for,
    };
    session_send(&server->service.host->session, &send, &ignored);
    buffer_release(&payload);
    buffer_release(&properties);
}

static struct buffer encode(const struct wire_command *command)
{
    struct buffer out = {0};
    codec_encode(&(struct encoder){.out = &out, .version = STORED_VERSION}, command);
    return out;
}

static void tell_of_destination(struct openwire_server *server, struct destination destination, bool exists,
                                struct consumer *only_for)
{
    struct arena arena;
    if (destination_is_advisory(destination))
        return;
    arena_init(&arena);
    struct buffer info = encode(
        &(struct wire_command){.type = TYPE_DESTINATION_INFO,
                               .destination = {outgoing_destination(destination, &arena), (int8_t)!exists}});
    publish(server, &(struct notice){.topic = destination_topics[destination.kind],
                                     .attachment = buffer_bytes(&info),
                                     .only_for = only_for});
    buffer_release(&info);
    arena_reset(&arena);
}

static void on_destination(void *arg, struct destination destination, bool exists)
{
    struct openwire_server *server = arg;
    if (host_has_subscribers(server->service.host, destination_topics[destination.kind]))
        tell_of_destination(server, destination, exists, NULL);
}

static bool wants_death(void *arg, struct destination origin)
{
    struct openwire_server *server = arg;
    topic_name topic;
    return !destination_is_advisory(origin) &&
           (host_has_subscribers(server->service.host, name_topic(topic, "Expired", origin)) ||
            host_has_subscribers(server->service.host, name_topic(topic, "MessageDLQd", origin)));
}

/* The attachment is the message without its body. */
static void on_death(void *arg, const struct delivery *dead, bool is_kept)
{
    struct openwire_server *server = arg;
    struct outgoing_context context = server_outgoing_context(server, STORED_VERSION);
    struct delivery at_origin = *dead;
    struct outgoing outgoing;
    topic_name topic;
    at_origin.destination = dead->history.origin;
    at_origin.now_ms = loop_wall_ms(server->service.host->loop);
    outgoing_open(&outgoing, &at_origin, &context);
    outgoing.command.message.content = outgoing.command.message.attachment = (struct bytes){0};
    struct buffer message = encode(&outgoing.command);
    struct notice notice = {topic, buffer_bytes(&message), "orignalMessageId", /* ActiveMQ's spelling */
                            stored_message_id(&outgoing.command.message.id, &outgoing.arena), NULL};
    if (dead->history.death == DEATH_EXPIRED &&
        host_has_subscribers(server->service.host, name_topic(topic, "Expired", dead->history.origin)))
        publish(server, &notice);
    if (is_kept &&
        host_has_subscribers(server->service.host, name_topic(topic, "MessageDLQd", dead->history.origin)))
        publish(server, &notice);
    buffer_release(&message);
    outgoing_close(&outgoing);
}

void advisories_start(struct openwire_server *server)
{
    server->observer = (struct core_observer){on_destination, wants_death, on_death, server};
    host_observe(server->service.host, &server->observer, server->producer_name);
}

static void tell_audience(struct openwire_server *server, const struct audience *audience,
                          struct bytes attachment, struct consumer *only_for)
{
    if (host_has_subscribers(server->service.host, audience->topic))
        publish(server, &(struct notice){audience->topic,
                                         attachment,
                                         audience->count_property,
                                         {VALUE_INTEGER, .integer = audience->count},
                                         only_for});
}

static struct audience *audience_of(struct openwire_server *server, const char *topic,
                                    const char *count_property)
{
    size_t size = strlen(topic);
    struct audience *audience = TABLE_FIND_TEXT(by_topic, server->audiences, topic);
    if (audience != NULL)
        return audience;
    audience = memory_zeroed(sizeof *audience + size + 1);
    list_init(&audience->members);
    audience->count_property = count_property;
    memcpy(audience->topic, topic, size + 1);
    TABLE_ADD(by_topic, server->audiences, audience->topic, size, audience);
    return audience;
}

void presence_begin(struct openwire_server *server, struct presence *presence,
                    const struct wire_command *info, const struct destination *destination)
{
    topic_name topic;
    if (destination == NULL)
        presence->audience = audience_of(server, PREFIX "Connection", NULL);
    else if (info->type == TYPE_CONSUMER_INFO)
        presence->audience =
            audience_of(server, name_topic(topic, "Consumer", *destination), "consumerCount");
    else
        presence->audience =
            audience_of(server, name_topic(topic, "Producer", *destination), "producerCount");
    struct buffer encoded = encode(info);
    presence->info = blob_copy(buffer_bytes(&encoded));
    buffer_release(&encoded);
    list_append(&presence->audience->members, &presence->node);
    presence->audience->count++;
    tell_audience(server, presence->audience, blob_bytes(presence->info), NULL);
}

static void tell_of_departure(struct openwire_server *server, const struct presence *presence)
{
    struct wire_command info;
    if (!host_has_subscribers(server->service.host, presence->audience->topic))
        return;
    ASSERT(codec_decode(&info, blob_bytes(presence->info), STORED_VERSION, ERROR_IGNORED) == 0);
    struct wire_id id = info.type == TYPE_CONNECTION_INFO ? info.connection.id
                        : info.type == TYPE_CONSUMER_INFO ? info.consumer.id
                                                          : info.producer.id;
    struct buffer removal =
        encode(&(struct wire_command){.type = TYPE_REMOVE_INFO, .remove = {id, LAST_DELIVERED_UNKNOWN}});
    tell_audience(server, presence->audience, buffer_bytes(&removal), NULL);
    buffer_release(&removal);
}

void presence_end(struct openwire_server *server, struct presence *presence, bool quietly)
{
    struct audience *audience = presence->audience;
    if (audience == NULL)
        return;
    audience->count--;
    if (!quietly)
        tell_of_departure(server, presence);
    list_remove(&presence->node);
    blob_unref(presence->info);
    *presence = (struct presence){0};
    if (audience->count > 0)
        return;
    HASH_DELETE(by_topic, server->audiences, audience);
    free(audience);
}

struct newcomer {
    struct openwire_server *server;
    struct consumer *consumer;
    bool wants[COUNT_OF(destination_topics)];
};

static void tell_newcomer(void *arg, struct destination destination)
{
    const struct newcomer *newcomer = arg;
    if (newcomer->wants[destination.kind])
        tell_of_destination(newcomer->server, destination, true, newcomer->consumer);
}

/* Every connection subscribes to these alone, so that case must not cost a look at every audience. */
static bool is_only_for_destinations(struct destination pattern)
{
    return strcmp(pattern.name, PREFIX "TempQueue," PREFIX "TempTopic") == 0;
}

void advisories_catch_up(struct openwire_server *server, struct consumer *consumer,
                         struct destination pattern)
{
    struct newcomer newcomer = {server, consumer, {false}};
    for (size_t kind = 0; kind < COUNT_OF(destination_topics); kind++)
        newcomer.wants[kind] =
            destination_matches(pattern, (struct destination){KIND_TOPIC, "", destination_topics[kind]});
    host_visit_destinations(server->service.host, !newcomer.wants[KIND_QUEUE] && !newcomer.wants[KIND_TOPIC],
                            tell_newcomer, &newcomer);
    if (is_only_for_destinations(pattern))
        return;
    TABLE_FOR_EACH (struct audience, audience, server->audiences, by_topic) {
        if (strlen(audience->topic) > DESTINATION_NAME_MAX ||
            !destination_matches(pattern, (struct destination){KIND_TOPIC, "", audience->topic}))
            continue;
        LIST_FOR_ITEMS (struct presence, each, &audience->members, node)
            tell_audience(server, audience, blob_bytes(each->info), consumer);
    }
}
