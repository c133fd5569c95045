#include "broker/protocols/host_internal.h"
#include "common/memory.h"

#include <inttypes.h>
#include <stdio.h>

#define OUTPUT_LEAST (4 * KIB)     /* for each consuming connection */
#define OUTPUT_ASSURED (256 * KIB) /* while there are few of them */
#define UNSENT_MOST (2 * MIB)
#define ANSWER_SIZE KIB /* for which a large answer counts once more */

enum {
    OUTPUT_PARTS = 4,
    LARGE_OUTPUT_PATIENCE_MS =
        60000, /* for which those that do not read may keep all others from large ones */
    GREETING_DEADLINE_MS = 10000,
    HEARTBEATS_MISSED = 3,
    DISMISSING_MS = 10,        /* of one tick; the others that are due wait for the next */
    LARGE_INPUT_PATIENCE = 12, /* in client time-outs */
};

void host_init(struct host *host, struct loop *loop, const struct host_config *config)
{
    *host = (struct host){.loop = loop, .config = *config};
    host->conversions =
        (struct conversions){.formats = config->formats, .output_bytes = &host->large_output_bytes};
    host->config.conversions = &host->conversions;
    list_init(&host->gates);
    host->logins = logins_new(loop, config->admin_password, config->max_failed_logins);
    list_init(&host->clients);
    list_init(&host->strangers);
    list_init(&host->holding);
    rotation_init(host);
}

/* Each consumer gets a message of any size, so that alone does not keep the output within its share. */
static size_t large_output_limit(const struct host *host)
{
    return host->config.output_bytes + host->config.output_bytes / 2;
}

void host_serve(struct host *host, struct core *core)
{
    host->core = host->conversions.core = core;
    host->rotation.rest_barrier = 0;
    if (core != NULL)
        checkpoint_limit_output(core->checkpoint, &host->large_output_bytes, large_output_limit(host));
}

void host_release(struct host *host)
{
    conversions_release(&host->conversions);
    logins_free(host->logins);
    rotation_release(host);
}

static bool wants_logins(const struct host *host)
{
    return logins_are_required(host->logins, host->config.state(host->config.arg));
}

static void resume_login(void *client)
{
    client_resume(client);
}

/* Otherwise those without a password could keep out those with one. */
static void make_room(struct host *host)
{
    static const char reason[] = "it has not logged in, and another connection needs its place";
    if (host->client_count < host->config.max_connections || list_is_empty(&host->strangers) ||
        !wants_logins(host))
        return;
    struct client *oldest = CONTAINER_OF(host->strangers.next, struct client, stranger);
    client_complain(oldest, reason);
    oldest->ops->dismiss(oldest, reason, false);
}

int client_attach(struct client *client, struct host *host, struct conn *conn, const struct client_ops *ops,
                  struct error *err)
{
    *client = (struct client){.host = host, .ops = ops, .conn = conn, .id = ++host->last_client_id};
    client->login = (struct login){.wake = resume_login, .arg = client};
    make_room(host);
    list_append(&host->clients, &client->node);
    list_append(&host->strangers, &client->stranger);
    conn_make_patient(conn);
    conn_count_output_in(conn, &host->large_output_bytes);
    client->held.tally = &host->large_output_bytes;
    if (++host->client_count > host->config.max_connections)
        return error_set(err, ERR_LIMIT, "the broker has %" PRIu64 " connections, which is the limit",
                         host->config.max_connections);
    return 0;
}

void client_detach(struct client *client)
{
    struct host *host = client->host;
    if (host->commander == client)
        host->commander = NULL;
    host->client_count--;
    host->consuming_count -= client->is_consuming;
    host->output_bytes -= client->output_bytes;
    rotation_leave(client);
    login_abandon(host->logins, &client->login);
    user_unref(client->user);
    list_remove(&client->stranger);
    list_remove(&client->node);
    list_remove(&client->holding);
    chain_drop(&client->held, client->held.size);
    free(client->holds);
}

static void adopt_user(struct client *client, struct user *user)
{
    user_unref(client->user);
    client->user = user;
    list_remove(&client->stranger);
}

void client_admit_as(struct client *client, struct user *user)
{
    adopt_user(client, user);
    client->is_served = true;
}

int client_log_in_by_signature(struct client *client, struct bytes name, signature_fn *is_signed_with,
                               const void *request, struct error *err)
{
    struct host *host = client->host;
    struct credentials credentials = {.name = name, .socket = conn_socket(client->conn)};
    struct user *user;
    int rc = login_by_signature(host->logins, host->config.state(host->config.arg), &credentials,
                                is_signed_with, request, &user, err);
    if (rc == 0)
        adopt_user(client, user);
    return rc;
}

static int try_login(struct client *client, struct bytes name, struct bytes password, struct user **user,
                     struct error *err)
{
    struct host *host = client->host;
    struct credentials credentials = {name, password, .socket = conn_socket(client->conn)};
    return login_try(host->logins, &client->login, host->config.state(host->config.arg), &credentials, user,
                     err);
}

int client_log_in(struct client *client, struct bytes name, struct bytes password, struct error *err)
{
    struct user *user;
    int rc = try_login(client, name, password, &user, err);
    if (rc == 0)
        adopt_user(client, user);
    return rc;
}

int client_check_password(struct client *client, struct bytes password, struct error *err)
{
    struct user *user;
    int rc = try_login(client, bytes_of_text(client->user->spec.name), password, &user, err);
    if (rc == 0)
        user_unref(user);
    return rc;
}

struct bytes client_producer_name(const struct client *client, struct bytes id,
                                  uint8_t space[PRODUCER_NAME_MAX])
{
    ASSERT(sizeof client->user->mark + id.size <= PRODUCER_NAME_MAX);
    uint8_t *end = put_bytes(put_u64(space, client->user->mark), id.data, id.size);
    return (struct bytes){space, (size_t)(end - space)};
}

struct chain *client_output(struct client *client, uint64_t barrier)
{
    if (client->hold_count == 0 && barrier <= client->host->commit)
        return conn_output(client->conn);
    if (client->hold_count == 0 || barrier > client->holds[client->hold_count - 1].barrier) {
        GROW(client->holds, client->hold_capacity, client->hold_count + 1);
        client->holds[client->hold_count++] =
            (struct hold){barrier, client->released_bytes + client->held.size};
        list_append(&client->host->holding, &client->holding);
    }
    return &client->held;
}

struct chain *client_answer(struct client *client, uint64_t barrier)
{
    client->answer_count++;
    return client_output(client, barrier);
}

struct chain *client_sized_answer(struct client *client, uint64_t barrier, size_t size)
{
    client->answer_count += size / ANSWER_SIZE;
    return client_answer(client, barrier);
}

static void release_output(struct client *client)
{
    size_t count = 0;
    while (count < client->hold_count && client->holds[count].barrier <= client->host->commit)
        count++;
    if (count == 0)
        return;
    size_t size = count == client->hold_count ? client->held.size
                                              : client->holds[count].offset - client->released_bytes;
    chain_move(conn_output(client->conn), &client->held, size);
    client->released_bytes += size;
    client->hold_count -= count;
    memmove(client->holds, client->holds + count, client->hold_count * sizeof *client->holds);
    if (client->hold_count == 0)
        list_remove(&client->holding);
}

/* A consumer may take a part of what the others leave free, so idle ones cost it nothing. It needs that much:
 * its output waits for the same commits as the producers do, and with less than they have in flight it would
 * fall behind for good. */
static bool is_full(struct client *client)
{
    struct host *host = client->host;
    size_t budget = host->config.output_bytes;
    size_t unsent = conn_unsent(client->conn);
    host->output_bytes += client->held.size + unsent - client->output_bytes;
    client->output_bytes = client->held.size + unsent;
    if (client->output_bytes < OUTPUT_LEAST)
        return false;
    size_t assured = MINIMUM(budget / OUTPUT_PARTS / MAXIMUM(host->consuming_count, 1), OUTPUT_ASSURED);
    size_t spare = (budget - MINIMUM(host->output_bytes, budget)) / OUTPUT_PARTS;
    return client->output_bytes >= MAXIMUM(assured, spare) || unsent >= UNSENT_MOST;
}

bool client_has_room(struct client *client)
{
    client->host->consuming_count += !client->is_consuming;
    client->is_consuming = true;
    client->lacks_room |= is_full(client);
    return !client->lacks_room;
}

uint64_t client_output_end(const struct client *client)
{
    return conn_bytes_sent(client->conn) + conn_unsent(client->conn) + client->held.size;
}

void client_end_output(struct client *client)
{
    client->is_ending = true;
    if (client->has_ended || client->hold_count > 0 || conn_unsent(client->conn) > 0)
        return;
    client->has_ended = true;
    conn_end_output(client->conn);
}

static void offer_output_room(struct host *host)
{
    if (host->large_output_bytes >= large_output_limit(host))
        conversions_sweep(&host->conversions);
    if (host->core != NULL && !host->is_draining)
        core_note_output_room(host->core);
}

void client_note_sent(struct client *client)
{
    if (!conn_has_large_output(client->conn))
        offer_output_room(client->host);
    if (client->is_ending)
        client_end_output(client);
    if (is_full(client))
        return;
    if (client->answer_count >= ANSWERS_MAX)
        client_resume(client);
    client->answer_count = 0;
    if (client->lacks_room && !client->host->is_draining) {
        client->lacks_room = false;
        client->ops->on_room(client);
    }
}

void host_advance(struct host *host, uint64_t commit)
{
    if (commit != host->commit) {
        host->commit = commit;
        LIST_FOR_EACH (node, &host->holding)
            release_output(CONTAINER_OF(node, struct client, holding));
    }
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
    uint64_t unsent_ms = silence_tick(&client->output_silence, conn_bytes_sent(conn), elapsed_ms);
    client->age_ms += elapsed_ms;
    rotation_tick(client, elapsed_ms);
    if (client->user == NULL && client->age_ms >= host->config.login_timeout_ms && wants_logins(host))
        return "it did not log in";
    if (!client->is_served)
        return client->age_ms >= GREETING_DEADLINE_MS && host->commander != client ? "it did not say hello"
                                                                                   : NULL;
    if (client->heartbeat_ms != 0 && unsent_ms >= client->heartbeat_ms && conn_unsent(conn) == 0)
        client->ops->on_idle(client);
    if (conn_has_large_output(conn) && host->large_output_bytes >= large_output_limit(host) &&
        MINIMUM(unsent_ms, host->large_output_stalled_ms) >= LARGE_OUTPUT_PATIENCE_MS)
        return "it has stopped reading a large message, and others wait for that memory";
    /* While we do not read, all that shows it alive is that it reads. */
    if (conn_is_paused(conn)) {
        client->input_silence.quiet_ms = 0;
        return conn_unsent(conn) > 0 && unsent_ms >= timeout_ms + client->heartbeat_ms
                   ? "it has stopped reading"
                   : NULL;
    }
    client->large_input_ms += client->large_input_bytes > 0 ? elapsed_ms : 0;
    if (client->large_input_ms >= LARGE_INPUT_PATIENCE * timeout_ms)
        return "it takes too long over one message";
    return silence_tick(&client->input_silence, conn_bytes_read(conn), elapsed_ms) >= timeout_ms
               ? "it is silent"
               : NULL;
}

static void log_drops(struct host *host, bool is_last)
{
    struct drop_report report;
    for (enum drop_reason reason = 0; host->core != NULL && reason < DROP_REASONS; reason++)
        if (base_take_drop_report(host->core->base, reason, is_last, &report))
            log_info("dropped messages (%s): %" PRIu64 ", because %s; the first was of %s",
                     drop_reason_name(reason), report.count, drop_reason_text(reason), report.first.text);
}

void host_tick(struct host *host, uint64_t elapsed_ms)
{
    uint64_t deadline_ms = loop_now_ms(host->loop) + DISMISSING_MS;
    log_drops(host, false);
    conversions_sweep(&host->conversions);
    bool is_stalled = host->core != NULL && core_awaits_output_room(host->core);
    host->large_output_stalled_ms = is_stalled ? host->large_output_stalled_ms + elapsed_ms : 0;
    offer_output_room(host);
    LIST_FOR_EACH (node, &host->clients) {
        struct client *client = CONTAINER_OF(node, struct client, node);
        const char *reason = client_tick(client, elapsed_ms);
        if (reason != NULL && loop_now_ms(host->loop) < deadline_ms) {
            client_complain(client, reason);
            client->ops->dismiss(client, reason, false);
            offer_output_room(host);
        } else if (client->lacks_room) {
            client_note_sent(client);
        }
    }
}

void host_dismiss(struct host *host, const char *reason, bool everyone)
{
    log_drops(host, true);
    LIST_FOR_EACH (node, &host->clients) {
        struct client *client = CONTAINER_OF(node, struct client, node);
        if (client->is_served || client->hold_count > 0 || everyone)
            client->ops->dismiss(client, reason, true);
    }
}

void host_dismiss_outdated(struct host *host)
{
    LIST_FOR_EACH (node, &host->clients) {
        struct client *client = CONTAINER_OF(node, struct client, node);
        if (client->user != NULL && client->user->is_outdated)
            client->ops->dismiss(client, "its user has been changed or removed", false);
    }
}

int client_command(struct client *client, enum command command, struct error *err)
{
    struct host *host = client->host;
    if (!user_is_administrator(client->user))
        return error_set(err, ERR_DENIED, "user %s is not an administrator", client->user->spec.name);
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

void client_complain(struct client *client, const char *reason)
{
    if (log_limit_allows(&client->host->complaints, loop_now_ms(client->host->loop)))
        log_warning("closing the connection from %s: %s", conn_peer(client->conn), reason);
}

const char *host_format_site(char out[SITE_TEXT_SIZE], const struct host *host)
{
    snprintf(out, SITE_TEXT_SIZE, "%016" PRIx64, host->site);
    return out;
}
