/* Destinations as STOMP writes them. A connection's temporary ones have names of its own choosing, which only
 * it sees; others know them by their real names, behind /remote-temp-queue/ and /remote-temp-topic/. */
#include "broker/session/destinations.h"
#include "broker/protocols/stomp/connection.h"
#include "broker/protocols/stomp/stomp.h"
#include "common/text.h"

#include <stdio.h>

struct stomp_temporary {
    UT_hash_handle by_alias;
    UT_hash_handle by_name;
    enum destination_kind kind;
    char name[sizeof "ID:tandemq-0123456789abcdef:4294967295"];
    char alias[]; /* with its prefix */
};

static const struct {
    const char *prefix;
    const char *own_prefix; /* of an alias */
    const char *in_composite;
} kinds[KINDS] = {
    [KIND_QUEUE] = {"/queue/", NULL, "queue://"},
    [KIND_TOPIC] = {"/topic/", NULL, "topic://"},
    [KIND_TEMPORARY_QUEUE] = {"/remote-temp-queue/", "/temp-queue/", "temp-queue://"},
    [KIND_TEMPORARY_TOPIC] = {"/remote-temp-topic/", "/temp-topic/", "temp-topic://"},
};

static bool begins_with(const char *text, const char *prefix)
{
    return prefix != NULL && text_begins_with(text, prefix);
}

bool stomp_parse_destination(const char *text, struct destination *destination)
{
    for (enum destination_kind kind = 0; kind < KINDS; kind++) {
        if (begins_with(text, kinds[kind].prefix)) {
            *destination = (struct destination){kind, "", text + strlen(kinds[kind].prefix)};
            return true;
        }
    }
    return false;
}

static int need_temporary(struct stomp_connection *connection, const char *alias, struct destination *result,
                          struct error *err)
{
    size_t size = strlen(alias);
    unsigned count = HASH_CNT(by_alias, connection->temporaries);
    struct stomp_temporary *temporary = TABLE_FIND_TEXT(by_alias, connection->temporaries, alias);
    if (temporary != NULL) {
        result->name = temporary->name;
        return 0;
    }
    if (count >= STOMP_TEMPORARIES_MAX || size > DESTINATION_NAME_MAX)
        return error_set(err, ERR_LIMIT,
                         "a connection can have %d temporary destinations, with names of %d bytes",
                         STOMP_TEMPORARIES_MAX, DESTINATION_NAME_MAX);
    temporary = memory_zeroed(sizeof *temporary + size + 1);
    temporary->kind = result->kind;
    memcpy(temporary->alias, alias, size + 1);
    snprintf(temporary->name, sizeof temporary->name, "%s:%u", connection->name, count + 1);
    result->name = temporary->name;
    struct client *client = &connection->client;
    int rc = client_lingers(client) ? 0 : session_create_destination(&client->session, *result, err);
    if (rc != 0) {
        free(temporary);
        return rc;
    }
    TABLE_ADD(by_alias, connection->temporaries, temporary->alias, size, temporary);
    TABLE_ADD(by_name, connection->temporaries_by_name, temporary->name, strlen(temporary->name), temporary);
    return 0;
}

/* A name without a prefix is of the kind that `part` has already. As in ActiveMQ, neither spaces around it
 * nor the options of a JMS client behind it are part of it. */
static int read_part(struct stomp_connection *connection, char *given, struct destination *part,
                     bool *is_others, struct error *err)
{
    const char *text = stomp_trim(strsep(&given, "?"));
    part->name = text;
    for (enum destination_kind kind = 0; kind < KINDS; kind++) {
        if (begins_with(text, kinds[kind].own_prefix)) {
            part->kind = kind;
            return need_temporary(connection, text, part, err);
        }
        if (begins_with(text, kinds[kind].prefix))
            *part = (struct destination){kind, "", text + strlen(kinds[kind].prefix)};
        else if (begins_with(text, kinds[kind].in_composite))
            *part = (struct destination){kind, "", text + strlen(kinds[kind].in_composite)};
    }
    *is_others |= kind_is_temporary(part->kind);
    return 0;
}

static int read_composite(struct stomp_connection *connection, char *rest, struct stomp_destination *result,
                          struct error *err)
{
    struct destination part = {KIND_QUEUE, "", ""};
    size_t size = 0;
    int rc = 0;
    for (char *text; rc == 0 && (text = strsep(&rest, ",")) != NULL;) {
        rc = read_part(connection, text, &part, &result->has_others_temporary, err);
        if (rc == 0 && part.name[0] != '\0')
            size += (size_t)snprintf(result->text + size, sizeof result->text - size, "%s%s,",
                                     kinds[part.kind].in_composite, part.name);
        if (size >= sizeof result->text)
            return error_set(err, ERR_INVALID, "a composite name must be under %zu bytes",
                             sizeof result->text);
    }
    result->destination = (struct destination){part.kind, "", result->text};
    return rc;
}

int stomp_read_destination(struct stomp_connection *connection, const char *text,
                           struct stomp_destination *result, struct error *err)
{
    result->destination = (struct destination){KIND_QUEUE, "", ""};
    result->has_others_temporary = false;
    result->text[0] = '\0';
    if (text == NULL)
        return error_set(err, ERR_INVALID, "the frame needs a header destination");
    if (strlen(text) >= sizeof result->text)
        return error_set(err, ERR_INVALID, "a destination must be under %zu bytes", sizeof result->text);
    if (strchr(text, ',') == NULL) {
        TEXT_COPY(result->text, text);
        return read_part(connection, result->text, &result->destination, &result->has_others_temporary, err);
    }
    char *copy = memory_copy_text(text);
    int rc = read_composite(connection, copy, result, err);
    free(copy);
    return rc;
}

void stomp_add_destination(struct stomp_connection *connection, const char *header,
                           struct destination destination)
{
    char text[sizeof "/remote-temp-queue/" + DESTINATION_NAME_MAX];
    struct stomp_temporary *own = NULL;
    if (kind_is_temporary(destination.kind))
        own = TABLE_FIND_TEXT(by_name, connection->temporaries_by_name, destination.name);
    size_t used = (size_t)(stpcpy(text, kinds[destination.kind].prefix) - text);
    text_copy(text + used, sizeof text - used, destination.name);
    stomp_add(connection, header, own != NULL ? own->alias : text);
}

void stomp_free_temporaries(struct stomp_connection *connection)
{
    HASH_CLEAR(by_name, connection->temporaries_by_name);
    TABLE_FOR_EACH (struct stomp_temporary, temporary, connection->temporaries, by_alias) {
        HASH_DELETE(by_alias, connection->temporaries, temporary);
        free(temporary);
    }
}
