/* Taking back the strikes that a lost connection has caused, once its client is back. */
#include "broker/core/queue/internal.h"

enum {
    PARDONABLE_MAX = HELD_MAX, /* strikes that are remembered */
    /* A message that is delivered this often may be what breaks the connections, and must not go round for
     * ever. */
    PARDONED_DELIVERIES_MAX = 100,
};

struct lost_client {
    UT_hash_handle by_name;
    uint64_t since_ms;
    struct ids struck;
    uint8_t name[];
};

static void forget(struct queues *queues, struct lost_client *client)
{
    queues->pardonable_count -= client->struck.count;
    HASH_DELETE(by_name, queues->lost_clients, client);
    free(client->struck.at);
    free(client);
}

void client_loss_begin(struct queues *queues, struct bytes name)
{
    queues->losing = TABLE_FIND(by_name, queues->lost_clients, name.data, name.size);
    if (queues->losing != NULL)
        return;
    queues->losing = memory_zeroed(sizeof *queues->losing + name.size);
    queues->losing->since_ms = queues->base->serving_ms;
    put_bytes(queues->losing->name, name.data, name.size);
    TABLE_ADD(by_name, queues->lost_clients, queues->losing->name, name.size, queues->losing);
}

void client_loss_end(struct queues *queues)
{
    if (queues->losing->struck.count == 0)
        forget(queues, queues->losing);
    queues->losing = NULL;
}

void strike_note(struct queues *queues, const struct entry *entry)
{
    if (queues->losing == NULL || queues->pardonable_count == PARDONABLE_MAX ||
        entry->deliveries >= PARDONED_DELIVERIES_MAX)
        return;
    ids_add(&queues->losing->struck, entry->sequence);
    queues->pardonable_count++;
}

void client_pardon(struct queues *queues, struct bytes name)
{
    struct lost_client *client = TABLE_FIND(by_name, queues->lost_clients, name.data, name.size);
    if (client == NULL)
        return;
    for (size_t i = 0; i < client->struck.count; i++) {
        struct entry *entry = entry_find(queues, client->struck.at[i]);
        if (entry != NULL && entry_strikes(entry) > 0 && entry->pardons < UINT8_MAX)
            entry->pardons++;
    }
    forget(queues, client);
}

void lost_clients_forget(struct queues *queues, uint64_t age_ms)
{
    TABLE_FOR_EACH (struct lost_client, client, queues->lost_clients, by_name) {
        if (queues->base->serving_ms - client->since_ms < age_ms)
            return;
        forget(queues, client);
    }
}
