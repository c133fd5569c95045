/* A master's side of a salvage. */
#include "broker/core/exchange/exchange.h"
#include "broker/core/producer/producer.h"
#include "broker/core/routing/routing.h"
#include "broker/core/stream/stream.h"
#include "broker/session/internal.h"

struct storing {
    struct host *host;
    struct core *core;
    struct producer *producer; /* stands for the lot's sender */
    bool may_speak_for_users;
};

static int find_user(const struct storing *storing, struct sending_user sender, struct user **user,
                     struct error *err)
{
    struct logins *logins = storing->host->logins;
    if (!storing->may_speak_for_users && logins_are_required(logins, storing->core))
        return error_set(err, ERR_DENIED, "only a broker that proves a --secret-file may speak for users");
    *user = logins_recall(logins, storing->core, sender.user, sender.credentials);
    return *user != NULL ? 0 : error_set(err, ERR_DENIED, "its user is gone, or has another password");
}

static int open_stream(struct core *core, struct send *send, struct error *err)
{
    struct stream *stream;
    uint32_t wanted = MAXIMUM(MINIMUM(send->partitions_wanted, (uint32_t)PARTITIONS_MAX), 1);
    int rc = user_check(send->user, RIGHT_WRITE, send->destination, err);
    if (rc == 0)
        rc = stream_open(&stream, core->streams, send->destination.name, wanted, err);
    if (rc == 0 && send->partition != 0)
        send->partition = 1 + (send->partition - 1) % stream_inspect(stream).partitions;
    return rc;
}

/* What a protocol checks against the core, and could not for a client that lingers. */
static int prepare(const struct storing *storing, struct send *send, struct error *err)
{
    const struct format *format = storing->host->config.formats[send->envelope.format];
    if (format->check != NULL && format->check(&send->envelope, send->payload, send->user, err) != 0)
        return ERR_INVALID;
    if (send->route == NULL)
        return send->destination.kind == KIND_STREAM ? open_stream(storing->core, send, err) : 0;
    struct destination exchange = send->route->exchange;
    const struct exchange_settings *settings = exchange_inspect(storing->core->exchanges, exchange);
    return exchange.name[0] == '\0' || (settings != NULL && !settings->is_internal)
               ? 0
               : error_set(err, ERR_NOT_FOUND, "the exchange %s does not exist, or is internal",
                           exchange.name);
}

/* A send that has an identity keeps it, since its client may repeat it after all. */
static int send_once(const struct storing *storing, struct send *send, uint64_t number, struct error *err)
{
    struct producers *producers = storing->core->producers;
    struct producer *own = NULL;
    if (send->producer_name.size > 0 && (own = producer_find(producers, send->producer_name)) == NULL)
        own = producer_add(producers, send->producer_name);
    send->producer = own != NULL ? own : send->token.size == 0 ? storing->producer : NULL;
    send->sequence = own != NULL ? send->sequence : number;
    send->may_overfill = true;
    int rc = router_send(storing->core->router, send, err);
    if (own != NULL)
        producer_close(producers, own, false);
    return rc;
}

static void log_refusal(struct host *host, const struct salvaged_send *salvaged, const struct error *err)
{
    const struct send *send = &salvaged->send;
    if (log_limit_allows(&host->complaints, loop_now_ms(host->loop)))
        log_warning("refusing a salvaged send of user '%s' to %.255s: %s", salvaged->sender.user,
                    send->route != NULL ? send->route->keys[0] : send->destination.name, err->text);
}

/* ERR_BUSY: it must wait. */
static int store_one(const struct storing *storing, struct salvaged_send *salvaged, uint64_t number,
                     struct salvage_counts *counts)
{
    struct user *user = NULL;
    struct error err;
    uint64_t repeats = base_dropped(storing->core->base, DROP_DUPLICATE);
    /* They come in order, so all up to the last one that is stored have been dealt with. */
    if (producer_recall(storing->producer, number) != SEQUENCE_NEW)
        return 0;
    int rc = find_user(storing, salvaged->sender, &user, &err);
    salvaged->send.user = user;
    if (rc == 0)
        rc = prepare(storing, &salvaged->send, &err);
    if (rc == 0)
        rc = send_once(storing, &salvaged->send, number, &err);
    user_unref(user);
    if (rc == ERR_NO_SPACE || rc == ERR_BUSY)
        return ERR_BUSY;
    if (rc != 0)
        log_refusal(storing->host, salvaged, &err);
    counts->refused += rc != 0;
    counts->stored += rc == 0 && base_dropped(storing->core->base, DROP_DUPLICATE) == repeats;
    return 0;
}

static int store_some(const struct storing *storing, const struct lot *lot, struct lot_progress *progress,
                      struct error *err)
{
    struct core *core = storing->core;
    uint64_t work_end = core_work(core) + core_work_share(core);
    struct cursor cursor = cursor_over(lot->sends.data, lot->sends.size);
    cursor_take(&cursor, progress->offset);
    while (cursor.left > 0) {
        struct salvaged_send salvaged;
        int rc = core_work(core) < work_end ? salvage_decode(&salvaged, &cursor, err) : ERR_BUSY;
        if (rc == 0)
            rc = store_one(storing, &salvaged, lot->first + progress->index, &progress->counts);
        if (rc != 0)
            return rc;
        core_charge(core, 1);
        progress->offset = lot->sends.size - cursor.left;
        progress->index++;
    }
    return 0;
}

/* A client's producers begin with its user's mark, a hash that it cannot choose. */
static struct producer *open_producer(struct core *core, uint64_t sender)
{
    static const char prefix[] = "\0\0\0\0\0\0\0\0salvage";
    uint8_t space[sizeof prefix + sizeof sender];
    put_u64(put_bytes(space, prefix, sizeof prefix), sender);
    struct producer *producer = producer_find(core->producers, (struct bytes){space, sizeof space});
    return producer != NULL ? producer : producer_add(core->producers, (struct bytes){space, sizeof space});
}

int lot_store(struct host *host, struct core *core, const struct lot *lot, bool may_speak_for_users,
              struct lot_progress *progress, struct error *err)
{
    const struct host_config *config = &host->config;
    int rc = 0;
    if (lot->first == 0 || lot->first > INT64_MAX)
        return error_set(err, ERR_INVALID, "a salvage has no number");
    if (lot->batch.position == 0 || !config->has_batch(config->arg, lot->batch)) {
        if (config->is_full(config->arg))
            return ERR_BUSY;
        struct storing storing = {host, core, open_producer(core, lot->sender), may_speak_for_users};
        rc = store_some(&storing, lot, progress, err);
        producer_close(core->producers, storing.producer, false);
    }
    if (rc != 0)
        return rc;
    core_fence(core);
    progress->barrier = core_barrier(core);
    return 0;
}

void salvage_store_own(struct host *host, struct core *core, bool may_begin)
{
    struct salvage *salvage = &host->salvage;
    struct lot_progress *progress = &salvage->own_progress;
    struct error err;
    for (const struct lot *lot; (lot = salvage_offer(salvage)) != NULL;) {
        if (salvage->own_first != lot->first && !may_begin)
            return;
        if (salvage->own_first != lot->first)
            *progress = (struct lot_progress){0};
        salvage->own_first = lot->first;
        if (progress->barrier == 0)
            ASSERT(lot_store(host, core, lot, true, progress, &err) != ERR_INVALID);
        if (progress->barrier == 0 || progress->barrier > host->commit)
            return;
        salvage_finish(salvage, lot->first, progress->counts);
    }
}
