/* A client that the broker sends away may have written fire-and-forget sends that nobody has read, and may
 * write more before it notices. So its connection lingers: the output ends, and those sends are salvaged. */
#include "broker/session/internal.h"

enum {
    /* What a client wrote while it was cut off comes only with TCP's next try, minutes later. */
    LINGER_MAX_MS = 600000,
    SENDING_MAX_MS = 2000, /* one that goes on for so long does not read, and learns only by a reset */
    RECENT_MS = 1000,
};

static void end_output_at_once(struct client *client)
{
    struct client_output *output = &client->output;
    chain_drop(&output->held, output->held.size);
    output->hold_count = 0;
    list_remove(&output->holding);
    client_end_output_now(client);
}

static void begin_lingering(struct client *client, enum parting parting, const char *reason)
{
    bool is_blameless = parting == PARTING_BLAMELESS;
    client->parting = parting;
    client->reason = reason;
    if (client->ops->farewell != NULL && !client->output.is_ending)
        client->ops->farewell(client, is_blameless ? conn_output(client->conn) : client_output(client));
    client->output.is_ending = true;
    session_leave(&client->session, is_blameless ? ENDING_BLAMELESS : ENDING_LOST);
    client->ops->linger(client);
    rotation_leave(client);
    session_withdraw(&client->session);
    list_remove(&client->awaiting_room);
    list_remove(&client->stranger);
    list_append(&client->host->lingering, &client->linger.node);
    client->output.lacks_room = false;
    conn_read_to_end(client->conn);
    client_resume(client);
}

void client_send_away(struct client *client, enum parting parting, const char *reason)
{
    if (client->ops->linger == NULL || client->input.is_dropped) {
        client_close(client, parting, reason);
        return;
    }
    if (!client_lingers(client))
        begin_lingering(client, parting, reason);
    if (parting == PARTING_BLAMELESS)
        end_output_at_once(client);
    else
        client_end_output(client);
}

void client_reset(struct client *client)
{
    conn_reset_on_close(client->conn);
    client_close(client, PARTING_DISMISSED, "");
}

/* It may be working through deliveries that count as acknowledged, and a reset would take those from it. */
static bool is_reader(const struct client *client)
{
    return client->takes_automatic && !client->has_fired;
}

static bool reset_if_read(struct client *client)
{
    bool is_read = conn_read_rest(client->conn);
    if (is_read)
        client_reset(client);
    return is_read;
}

bool client_reset_unless_reading(struct client *client)
{
    return is_reader(client) || reset_if_read(client);
}

void linger_tick(struct client *client, uint64_t elapsed_ms)
{
    struct client_linger *linger = &client->linger;
    linger->age_ms += elapsed_ms;
    if (silence_tick(&client->input.silence, conn_bytes_read(client->conn), elapsed_ms) == 0)
        linger->sending_ms += elapsed_ms;
    if (linger->age_ms >= LINGER_MAX_MS)
        client_reset(client);
    else if (linger->sending_ms >= SENDING_MAX_MS)
        client_reset_unless_reading(client);
}

bool host_expects_sends(const struct host *host)
{
    LIST_FOR_ITEMS (struct client, client, &host->lingering, linger.node)
        if (client->has_fired && client->age_ms - client->fired_at_ms < RECENT_MS)
            return true;
    return false;
}

bool host_end_lingering(struct host *host)
{
    bool has_readers = false;
    LIST_FOR_ITEMS (struct client, each, &host->lingering, linger.node) {
        if (!is_reader(each))
            reset_if_read(each);
        else if (each->input.silence.quiet_ms >= READER_QUIET_MS)
            client_close(each, PARTING_DISMISSED, "");
        else
            has_readers = true; /* the kernel would answer its next heartbeat with a reset */
    }
    return has_readers;
}
