#include "broker/session/sending.h"

#include "broker/core/producer/producer.h"
#include "broker/core/routing/routing.h"
#include "broker/session/internal.h"

enum {
    SHARES_PAYLOAD_FROM = 512 /* less is copied faster */
};

static void keep_for_salvage(struct client *client, struct send *send, uint64_t position,
                             struct blob *payload)
{
    struct sending_user sender = {client->session.user->spec.name, client->credentials};
    if (!client->has_fired)
        conn_read_to_end(client->conn);
    client->has_fired = true;
    client->fired_at_ms = client->age_ms;
    if (send->producer != NULL)
        send->producer_name = producer_name(send->producer);
    salvage_keep(&client->host->salvage, send, sender, position, payload);
}

static int fire_and_forget(struct client *client, struct send *send, struct error *err)
{
    struct host *host = client->host;
    if (client_lingers(client)) {
        keep_for_salvage(client, send, 0, NULL);
        loop_defer(host->loop, host->config.changed);
        return 0;
    }
    size_t before = core_record_bytes(host->core);
    int rc = router_send(session_core(&client->session)->router, send, err);
    if (rc != 0 || core_record_bytes(host->core) == before)
        return rc;
    struct blob *payload =
        send->payload.size >= SHARES_PAYLOAD_FROM ? core_share_payload(host->core, before) : NULL;
    keep_for_salvage(client, send, core_patient_barrier(host->core), payload);
    blob_unref(payload);
    return 0;
}

int session_send(struct session *session, struct send *send, struct error *err)
{
    send->user = session->user;
    send->client_id = session->client_id;
    return send->is_fire_and_forget ? fire_and_forget(session->client, send, err)
                                    : router_send(session_core(session)->router, send, err);
}

void session_count_drop(struct session *session, const struct send *send, enum drop_reason reason)
{
    send_count_drop(session_core(session)->base, send, reason);
}

struct bytes session_own_name(const struct session *session, struct bytes id,
                              uint8_t space[PRODUCER_NAME_MAX])
{
    ASSERT(sizeof session->user->mark + id.size <= PRODUCER_NAME_MAX);
    uint8_t *end = put_bytes(put_u64(space, session->user->mark), id.data, id.size);
    return (struct bytes){space, (size_t)(end - space)};
}

struct producer *session_open_producer(struct session *session, struct bytes id, bool may_create)
{
    uint8_t space[PRODUCER_NAME_MAX];
    struct bytes name = session_own_name(session, id, space);
    struct producer *producer = producer_find(session_core(session)->producers, name);
    return producer == NULL && may_create ? producer_add(session_core(session)->producers, name) : producer;
}

void session_close_producer(struct session *session, struct producer *producer, bool forget)
{
    if (producer != NULL)
        producer_close(session_core(session)->producers, producer, forget);
}

enum recollection session_recall(const struct producer *producer, uint64_t sequence)
{
    return producer_recall(producer, sequence);
}

/* A sender settles the refusals that it has heard before it calls again, so those in doubt are all among the
 * ones that are remembered. */
int session_store_once(struct session *session, const struct numbered_send *send, struct error *err)
{
    struct producers *producers = session_core(session)->producers;
    if (*send->refusals == WATERMARK_REFUSALS_MAX)
        return error_set(err, ERR_LIMIT, "it has refused %d messages, and takes more on a new connection",
                         WATERMARK_REFUSALS_MAX);
    struct watermark watermark = watermark_open(producers, send->sender);
    /* Its data has been put back to an earlier state, so the same numbers are now other messages. */
    if (!send->may_repeat && watermark_has_passed(&watermark, send->number))
        watermark = watermark_reset(producers, send->sender);
    enum verdict earlier = watermark_recall(&watermark, send->number);
    if (earlier == VERDICT_STORED) {
        session_count_drop(session, &(struct send){.destination = send->destination}, DROP_DUPLICATE);
        return 0;
    }
    int rc = earlier == VERDICT_REFUSED
                 ? error_set(err, ERR_INVALID, "it was refused on a connection that ended before the answer")
                 : send->store(send->arg, err);
    if (rc == ERR_BUSY || rc == ERR_LIMIT || rc == ERR_NO_SPACE)
        return rc;
    watermark_note(&watermark, send->number, rc == 0 ? VERDICT_STORED : VERDICT_REFUSED);
    *send->refusals += rc != 0;
    return rc;
}
