/* Flow control: a producer whose destination is full is held back by its answer alone, so that the
 * connection's acknowledgements and other requests go on. */
#include "broker/protocols/openwire/connection.h"

#define WITHHELD_BYTES_MAX (16 * MIB) /* of one connection's messages in full destinations */

enum {
    WITHHELD_MAX = 16384,
};

/* The answers that wait for one destination. */
struct backlog {
    struct list node;
    struct receipt *receipts;
    size_t count;
    size_t capacity;
    size_t bytes;
    enum destination_kind kind;
    char name[];
};

void flow_answer(struct connection *connection, const struct receipt *receipt)
{
    struct wire_command answer;
    if (receipt->is_response)
        answer = (struct wire_command){.type = TYPE_RESPONSE, .response.request = receipt->request};
    else if (receipt->size > 0)
        answer =
            (struct wire_command){.type = TYPE_PRODUCER_ACK,
                                  .producer = {.id = {TYPE_PRODUCER_ID, connection->id,
                                                      receipt->producer.session, receipt->producer.value},
                                               .window = receipt->size}};
    else
        return;
    connection_write(connection, client_confirm(&connection->client), &answer, NULL);
}

void flow_note_full(struct client *client, const char *why)
{
    struct connection *connection = connection_of(client);
    struct host *host = connection->client.host;
    if (!connection->has_met_full && log_limit_allows(&host->complaints, loop_now_ms(host->loop)))
        log_warning("holding back client %s: %s", client->session.client_id, why);
    connection->has_met_full = true;
}

bool flow_may_withhold(const struct connection *connection, const struct receipt *receipt)
{
    return (receipt->is_response || receipt->size > 0) && connection->withheld_count < WITHHELD_MAX &&
           connection->withheld_bytes < WITHHELD_BYTES_MAX;
}

static void backlog_free(struct connection *connection, struct backlog *backlog)
{
    connection->withheld_count -= backlog->count;
    connection->withheld_bytes -= backlog->bytes;
    list_remove(&backlog->node);
    free(backlog->receipts);
    free(backlog);
}

void flow_note_room(struct client *client)
{
    struct connection *connection = connection_of(client);
    LIST_FOR_ITEMS (struct backlog, backlog, &connection->withheld, node) {
        if (client_awaits_room(client, (struct destination){backlog->kind, "", backlog->name}))
            continue;
        for (size_t i = 0; i < backlog->count; i++)
            flow_answer(connection, &backlog->receipts[i]);
        backlog_free(connection, backlog);
    }
}

static struct backlog *backlog_for(struct connection *connection, struct destination destination)
{
    LIST_FOR_ITEMS (struct backlog, backlog, &connection->withheld, node)
        if (backlog->kind == destination.kind && strcmp(backlog->name, destination.name) == 0)
            return backlog;
    size_t size = strlen(destination.name) + 1;
    struct backlog *backlog = memory_zeroed(sizeof *backlog + size);
    backlog->kind = destination.kind;
    memcpy(backlog->name, destination.name, size);
    list_append(&connection->withheld, &backlog->node);
    return backlog;
}

void flow_withhold(struct connection *connection, const struct receipt *receipt,
                   struct destination destination, size_t size)
{
    struct backlog *backlog = backlog_for(connection, destination);
    GROW(backlog->receipts, backlog->capacity, backlog->count + 1);
    backlog->receipts[backlog->count++] = *receipt;
    backlog->bytes += size;
    connection->withheld_bytes += size;
    connection->withheld_count++;
    if (!client_awaits_room(&connection->client, destination))
        flow_note_room(&connection->client);
}

void flow_drop_withheld(struct connection *connection)
{
    LIST_FOR_ITEMS (struct backlog, each, &connection->withheld, node)
        backlog_free(connection, each);
}
