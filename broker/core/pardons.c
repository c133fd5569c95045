/* Taking back the strikes that a lost connection has caused, once its client is back. */
#include "broker/core/internal.h"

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

static void forget(struct core *core, struct lost_client *client)
{
    core->pardonable_count -= client->struck.count;
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it imagines an item before the first of a table. */
    HASH_DELETE(by_name, core->lost_clients, client);
    free(client->struck.at);
    free(client);
}

static struct lost_client *find(struct core *core, struct bytes name)
{
    struct lost_client *client;
    TABLE_FIND(by_name, core->lost_clients, name.data, name.size, client);
    return client;
}

void client_loss_begin(struct core *core, struct bytes name)
{
    core->losing = find(core, name);
    if (core->losing != NULL)
        return;
    core->losing = memory_zeroed(sizeof *core->losing + name.size);
    core->losing->since_ms = core->serving_ms;
    put_bytes(core->losing->name, name.data, name.size);
    TABLE_ADD(by_name, core->lost_clients, core->losing->name, name.size, core->losing);
}

void client_loss_end(struct core *core)
{
    if (core->losing->struck.count == 0)
        forget(core, core->losing);
    core->losing = NULL;
}

void strike_note(struct core *core, const struct entry *entry)
{
    if (core->losing == NULL || core->pardonable_count == PARDONABLE_MAX ||
        entry->deliveries >= PARDONED_DELIVERIES_MAX)
        return;
    ids_add(&core->losing->struck, entry->sequence);
    core->pardonable_count++;
}

void client_pardon(struct core *core, struct bytes name)
{
    struct lost_client *client = find(core, name);
    if (client == NULL)
        return;
    for (size_t i = 0; i < client->struck.count; i++) {
        struct entry *entry = entry_find(core, client->struck.at[i]);
        if (entry != NULL && entry_strikes(entry) > 0 && entry->pardons < UINT8_MAX)
            entry->pardons++;
    }
    forget(core, client);
}

void lost_clients_sweep(struct core *core)
{
    struct lost_client *client;
    struct lost_client *next;
    HASH_ITER (by_name, core->lost_clients, client, next) {
        if (core->serving_ms - client->since_ms < ORPHAN_PATIENCE_MS)
            return;
        forget(core, client);
    }
}

void lost_clients_free(struct core *core)
{
    struct lost_client *client;
    struct lost_client *next;
    HASH_ITER (by_name, core->lost_clients, client, next)
        forget(core, client);
}
