/* The commit gate, and the room in a connection's output. */
#include "broker/session/internal.h"

#define OUTPUT_LEAST (4 * KIB)     /* for each consuming connection */
#define OUTPUT_ASSURED (256 * KIB) /* while there are few of them */
#define UNSENT_MOST (2 * MIB)
#define ANSWER_SIZE KIB /* for which a large answer counts once more */

enum {
    OUTPUT_PARTS = 4,
};

struct hold {
    uint64_t barrier;
    uint64_t offset; /* in all the output ever held; the hold lasts until the next one's */
};

static struct chain *output_behind(struct client *client, uint64_t barrier)
{
    struct client_output *output = &client->output;
    if (output->is_ending) {
        chain_drop(&client->host->dropped, client->host->dropped.size);
        return &client->host->dropped;
    }
    if (output->hold_count == 0 && barrier <= client->host->commit)
        return conn_output(client->conn);
    if (output->hold_count == 0 || barrier > output->holds[output->hold_count - 1].barrier) {
        GROW(output->holds, output->hold_capacity, output->hold_count + 1);
        output->holds[output->hold_count++] =
            (struct hold){barrier, output->released_bytes + output->held.size};
        list_append(&client->host->holding, &output->holding);
    }
    return &output->held;
}

struct chain *client_output(struct client *client)
{
    client->output.owes_commit = client->output.owed_commit = false;
    return output_behind(client, client->session.is_admitted ? core_barrier(client->host->core) : 0);
}

struct chain *client_answer(struct client *client, size_t size)
{
    client->output.answer_count += 1 + size / ANSWER_SIZE;
    return client_output(client);
}

struct chain *client_patient_answer(struct client *client)
{
    client->output.answer_count++;
    return output_behind(client, core_patient_barrier(session_core(&client->session)));
}

void client_hurry(struct client *client)
{
    if (client->output.hold_count > 0)
        core_barrier(session_core(&client->session));
}

struct chain *client_private_answer(struct client *client)
{
    struct client_input *input = &client->input;
    if (input->own_barrier > client->host->commit || input->records_before != input->records_accounted)
        return client_answer(client, 0);
    input->records_accounted = core_record_bytes(session_core(&client->session));
    client->output.answer_count++;
    return output_behind(client, 0);
}

struct chain *client_confirm(struct client *client)
{
    client->output.answer_count++;
    return client->output.owes_commit ? client_output(client) : output_behind(client, 0);
}

void client_begin_message(const struct client *client, struct chain *out, size_t size, bool is_text)
{
    if (client->websocket != NULL)
        websocket_begin_message(out, size, is_text);
}

void output_release(struct client *client)
{
    struct client_output *output = &client->output;
    size_t count = 0;
    while (count < output->hold_count && output->holds[count].barrier <= client->host->commit)
        count++;
    if (count == 0)
        return;
    size_t size = count == output->hold_count ? output->held.size
                                              : output->holds[count].offset - output->released_bytes;
    chain_move(conn_output(client->conn), &output->held, size);
    output->released_bytes += size;
    output->hold_count -= count;
    memmove(output->holds, output->holds + count, output->hold_count * sizeof *output->holds);
    if (output->hold_count == 0)
        list_remove(&output->holding);
    if (output->is_ending)
        client_end_output(client);
}

/* A consumer may take a part of what the others leave free, so idle ones cost it nothing. It needs that much:
 * its output waits for the same commits as the producers do, and with less than they have in flight it would
 * fall behind for good. */
static bool is_full(struct client *client)
{
    struct client_output *output = &client->output;
    struct host *host = client->host;
    size_t budget = host->config.output_bytes;
    size_t unsent = conn_unsent(client->conn);
    host->output_bytes += output->held.size + unsent - output->bytes;
    output->bytes = output->held.size + unsent;
    if (output->bytes < OUTPUT_LEAST)
        return false;
    size_t assured = MINIMUM(budget / OUTPUT_PARTS / MAXIMUM(host->consuming_count, 1), OUTPUT_ASSURED);
    size_t spare = (budget - MINIMUM(host->output_bytes, budget)) / OUTPUT_PARTS;
    return output->bytes >= MAXIMUM(assured, spare) || unsent >= UNSENT_MOST;
}

bool client_has_room(struct client *client)
{
    client->host->consuming_count += !client->output.is_consuming;
    client->output.is_consuming = true;
    client->output.lacks_room |= is_full(client);
    return !client->output.lacks_room;
}

uint64_t client_output_end(const struct client *client)
{
    return conn_bytes_sent(client->conn) + conn_unsent(client->conn) + client->output.held.size;
}

void client_end_output_now(struct client *client)
{
    /* The broker that passes a client on must tell an end from a failure. */
    if (!client->output.has_ended)
        conn_end_output(client->conn, client_lingers(client) && !socket_is_passed_on(client_socket(client)));
    client->output.has_ended = true;
}

void client_end_output(struct client *client)
{
    client->output.is_ending = true;
    if (client->output.hold_count == 0 && conn_unsent(client->conn) == 0)
        client_end_output_now(client);
}

void host_offer_output_room(struct host *host)
{
    if (host->large_output_bytes >= large_output_limit(host))
        conversions_sweep(host, false);
    if (host->core != NULL && !host->is_draining)
        core_note_output_room(host->core);
}

void output_note_sent(struct client *client)
{
    if (!conn_has_large_output(client->conn))
        host_offer_output_room(client->host);
    if (client->output.is_ending)
        client_end_output(client);
    if (is_full(client))
        return;
    if (client->output.answer_count >= ANSWERS_MAX)
        client_resume(client);
    client->output.answer_count = 0;
    if (client->output.lacks_room && !client->host->is_draining) {
        client->output.lacks_room = false;
        consumers_resume(&client->session);
        if (client->ops->on_room != NULL)
            client->ops->on_room(client);
    }
}
