#include "broker/session/host.h"

#include "broker/core/queue/queue.h"
#include "broker/session/internal.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    /* For which those that do not read may keep all others from large messages. */
    LARGE_OUTPUT_PATIENCE_MS = 60000,
    GREETING_DEADLINE_MS = 10000,
    HEARTBEATS_MISSED = 3,
    DISMISSING_MS = 10,        /* of one tick; the others that are due wait for the next */
    LARGE_INPUT_PATIENCE = 12, /* in client time-outs */
};

void host_init(struct host *host, struct loop *loop, const struct host_config *config)
{
    *host = (struct host){.loop = loop, .config = *config};
    list_init(&host->services);
    host->logins = logins_new(loop, config->admin_password, config->max_failed_logins);
    list_init(&host->clients);
    list_init(&host->strangers);
    list_init(&host->lingering);
    salvage_init(&host->salvage, loop_random(loop), config->may_be_deposed);
    list_init(&host->holding);
    list_init(&host->awaiting_room);
    session_init(&host->session, host);
    rotation_init(host);
}

void host_serve(struct host *host, struct core *core)
{
    host->core = core;
    host->rotation.rest_barrier = 0;
    session_admit_unfenced(&host->session);
    if (core != NULL)
        checkpoint_limit_output(core->checkpoint, &host->large_output_bytes, large_output_limit(host));
}

void host_release(struct host *host)
{
    salvage_release(&host->salvage);
    conversions_sweep(host, true);
    chain_drop(&host->dropped, host->dropped.size);
    logins_free(host->logins);
    rotation_release(host);
}

bool host_wants_logins(const struct host *host)
{
    return logins_are_required(host->logins, host->config.state(host->config.arg));
}

bool host_may_blame(const struct host *host)
{
    return base_may_blame(host->core->base);
}

static void tell_of_room(struct host *host)
{
    struct list waiting;
    list_init(&waiting);
    list_splice(&waiting, &host->awaiting_room);
    for (struct client *client; (client = LIST_POP(struct client, &waiting, awaiting_room)) != NULL;)
        client->ops->on_queue_room(client);
}

void host_advance(struct host *host, uint64_t commit)
{
    if (commit != host->commit) {
        host->commit = commit;
        salvage_note_commit(&host->salvage, commit);
        LIST_FOR_ITEMS (struct client, each, &host->holding, output.holding)
            output_release(each);
    }
    if (host->core != NULL && queues_take_room_event(host->core->queues))
        tell_of_room(host);
    rotation_advance(host);
}

/* Why the client is to be removed, or NULL. */
static const char *client_tick(struct client *client, uint64_t elapsed_ms)
{
    const struct host *host = client->host;
    const struct conn *conn = client->conn;
    uint64_t timeout_ms =
        MAXIMUM(client->timeout_ms != 0 ? client->timeout_ms : host->config.client_timeout_ms,
                HEARTBEATS_MISSED * client->heartbeat_ms);
    timeout_ms = MAXIMUM(timeout_ms, client->patience_ms);
    uint64_t unsent_ms = silence_tick(&client->output.silence, conn_bytes_sent(conn), elapsed_ms);
    rotation_tick(client, elapsed_ms);
    if (client->session.user == NULL && client->age_ms >= host->config.login_timeout_ms &&
        host_wants_logins(host))
        return "it did not log in";
    if (!client->session.is_admitted)
        return client->age_ms >= GREETING_DEADLINE_MS && host->commander != client ? "it did not say hello"
                                                                                   : NULL;
    if (client->heartbeat_ms != 0 && unsent_ms >= client->heartbeat_ms && conn_unsent(conn) == 0 &&
        conn_bytes_sent(conn) >= client->heartbeats_from && !client->output.is_ending)
        client->ops->heartbeat(client, conn_output(client->conn));
    if (conn_has_large_output(conn) && host->large_output_bytes >= large_output_limit(host) &&
        MINIMUM(unsent_ms, host->large_output_stalled_ms) >= LARGE_OUTPUT_PATIENCE_MS)
        return "it has stopped reading a large message, and others wait for that memory";
    /* While we do not read, all that shows it alive is that it reads. */
    if (conn_is_paused(conn)) {
        client->input.silence.quiet_ms = 0;
        return conn_unsent(conn) > 0 && unsent_ms >= timeout_ms + client->heartbeat_ms
                   ? "it has stopped reading"
                   : NULL;
    }
    client->input.large_ms += client->input.large_bytes > 0 ? elapsed_ms : 0;
    if (client->input.large_ms >= LARGE_INPUT_PATIENCE * timeout_ms)
        return "it takes too long over one message";
    return silence_tick(&client->input.silence, conn_bytes_read(conn), elapsed_ms) >= timeout_ms
               ? "it is silent"
               : NULL;
}

static void log_drops(struct host *host, bool is_last)
{
    struct drop_report report;
    for (enum drop_reason reason = 0; host->core != NULL && reason < DROP_REASONS; reason++)
        if (base_take_drop_report(host->core->base, reason, is_last, &report))
            log_info("dropped messages (%s): %" PRIu64 ", because %s; the first was of %s",
                     drop_labels[reason].name, report.count, drop_labels[reason].text, report.first.text);
}

void host_tick(struct host *host, uint64_t elapsed_ms)
{
    uint64_t deadline_ms = loop_now_ms(host->loop) + DISMISSING_MS;
    log_drops(host, false);
    salvage_report(&host->salvage);
    chain_drop(&host->dropped, host->dropped.size);
    conversions_sweep(host, false);
    bool is_stalled = host->core != NULL && core_awaits_output_room(host->core);
    host->large_output_stalled_ms = is_stalled ? host->large_output_stalled_ms + elapsed_ms : 0;
    host_offer_output_room(host);
    LIST_FOR_ITEMS (struct client, client, &host->clients, node) {
        client->age_ms += elapsed_ms;
        if (client_lingers(client)) {
            linger_tick(client, elapsed_ms);
            continue;
        }
        const char *reason = client_tick(client, elapsed_ms);
        if (reason != NULL && loop_now_ms(host->loop) < deadline_ms) {
            client_complain(client, reason);
            client_close(client, PARTING_DISMISSED, reason);
            host_offer_output_room(host);
        } else if (client->output.lacks_room) {
            output_note_sent(client);
        }
    }
}

void host_dismiss(struct host *host, const char *reason, bool everyone)
{
    log_drops(host, true);
    LIST_FOR_ITEMS (struct client, client, &host->clients, node) {
        if (everyone)
            client_close(client, PARTING_BLAMELESS, reason);
        else if (client->session.is_admitted || client->ops->linger != NULL)
            client_send_away(client, PARTING_BLAMELESS, reason);
    }
}

void host_dismiss_passed_on(struct host *host, uint64_t watch)
{
    LIST_FOR_ITEMS (struct client, client, &host->clients, node)
        if (client->gateway == watch)
            client_send_away(client, PARTING_DISMISSED,
                             "the broker that passes this connection on is leaving");
}

void host_dismiss_outdated(struct host *host)
{
    LIST_FOR_ITEMS (struct client, client, &host->clients, node)
        if (client->session.user != NULL && client->session.user->is_outdated)
            client_close(client, PARTING_DISMISSED, "its user has been changed or removed");
}

int client_command(struct client *client, enum command command, struct error *err)
{
    struct host *host = client->host;
    if (!user_is_administrator(client->session.user))
        return error_set(err, ERR_DENIED, "user %s is not an administrator", client->session.user->spec.name);
    int rc = host->config.start_command(host->config.arg, command, err);
    if (rc == 0)
        host->commander = client;
    return rc;
}

void host_finish_command(struct host *host, int rc, const char *text)
{
    struct client *client = host->commander;
    host->commander = NULL;
    if (client != NULL)
        client->ops->on_command_done(client, rc, text);
    if (host->watcher != NULL)
        host->watcher->on_command_done(host->watcher->arg, rc, text);
}

const char *host_format_site(char out[SITE_TEXT_SIZE], const struct host *host)
{
    snprintf(out, SITE_TEXT_SIZE, "%016" PRIx64, host->site);
    return out;
}
