/* A connection's life and its transactions, and which frame goes to which handler. */
#include "broker/protocols/stomp/connection.h"

#include "common/text.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    HEARTBEAT_LEAST_MS = 200
};

struct stomp_transaction {
    UT_hash_handle by_name;
    struct session_transaction base;
    char name[];
};

static const char *const version_names[] = {[STOMP_1_0] = "1.0", [STOMP_1_1] = "1.1", [STOMP_1_2] = "1.2"};

int stomp_read_number(const struct stomp_frame *frame, const char *name, uint64_t most, uint64_t *number,
                      struct error *err)
{
    const char *text = stomp_header(frame, name);
    if (text != NULL && (!stomp_parse_number(text, number) || *number > most))
        return error_set(err, ERR_INVALID, "the header %s must be a number from 0 to %" PRIu64, name, most);
    return 0;
}

bool stomp_header_is_true(const struct stomp_frame *frame, const char *name)
{
    const char *text = stomp_header(frame, name);
    bool flag;
    return text != NULL && flag_parse(text, &flag) && flag;
}

bool stomp_fires_and_forgets(const struct stomp_frame *frame)
{
    return stomp_header(frame, "receipt") == NULL && stomp_header(frame, "transaction") == NULL;
}

int stomp_check_flag(const struct stomp_frame *frame, const char *name, struct error *err)
{
    const char *text = stomp_header(frame, name);
    bool ignored;
    if (text == NULL || text[0] == '\0' || flag_parse(text, &ignored))
        return 0;
    return error_set(err, ERR_INVALID, "the header %s must be true or false", name);
}

void stomp_send_error(struct stomp_connection *connection, const struct stomp_frame *frame, const char *why)
{
    struct buffer *head = &server_of(connection)->head;
    const char *receipt = stomp_header(frame, "receipt");
    char text[ERROR_TEXT_MAX];
    text_escape(text, sizeof text, why);
    stomp_begin_head(head, "ERROR");
    stomp_add(connection, "message", text);
    if (receipt != NULL)
        stomp_add(connection, "receipt-id", receipt);
    if (stomp_client_id(connection) == NULL)
        stomp_add_header(head, STOMP_1_0, "version", "1.0,1.1,1.2");
    stomp_add_header(head, STOMP_1_0, "content-type", "text/plain");
    stomp_answer(connection, text);
}

static void free_transaction(struct stomp_connection *connection, struct stomp_transaction *transaction)
{
    HASH_DELETE(by_name, connection->transactions, transaction);
    free(transaction);
}

void stomp_release(struct client *client)
{
    struct stomp_connection *connection = CONTAINER_OF(client, struct stomp_connection, client);
    while (connection->transactions != NULL)
        free_transaction(connection, connection->transactions);
    stomp_free_subscriptions(connection);
    stomp_free_temporaries(connection);
}

static int agree_on_version(enum stomp_version *version, const char *offered, struct error *err)
{
    for (*version = STOMP_1_2; offered == NULL || !text_list_has(offered, version_names[*version]);
         --*version)
        if (*version == STOMP_1_0)
            return offered == NULL ? 0
                                   : error_set(err, ERR_INVALID, "the broker speaks STOMP 1.0, 1.1 and 1.2");
    return 0;
}

/* `periods` gets the broker's: what it sends at, and what it expects. */
static int agree_on_heartbeats(uint64_t periods[2], const char *offered, struct error *err)
{
    char text[64];
    char *second = text;
    TEXT_COPY(text, offered != NULL ? offered : "0,0");
    const char *first = strsep(&second, ",");
    if (second == NULL || !stomp_parse_number(first, &periods[1]) ||
        !stomp_parse_number(second + strspn(second, " "), &periods[0]))
        return error_set(err, ERR_INVALID,
                         "the header heart-beat must be two numbers with a comma between them");
    for (size_t i = 0; i < 2; i++)
        periods[i] =
            periods[i] == 0 ? 0 : MINIMUM(MAXIMUM(periods[i], (uint64_t)HEARTBEAT_LEAST_MS), YEAR_MS);
    return 0;
}

static void write_connected(struct stomp_connection *connection, const struct stomp_frame *frame,
                            const uint64_t periods[2])
{
    struct buffer *head = &server_of(connection)->head;
    const char *request = stomp_header(frame, "request-id");
    char text[64];
    snprintf(text, sizeof text, "%" PRIu64 ",%" PRIu64, periods[0], periods[1]);
    stomp_begin_head(head, "CONNECTED");
    stomp_add_header(head, STOMP_1_0, "version", version_names[connection->version]);
    stomp_add_header(head, STOMP_1_0, "server", "TandemQ/" TANDEMQ_VERSION);
    stomp_add_header(head, STOMP_1_0, "session", stomp_client_id(connection));
    stomp_add_header(head, STOMP_1_0, "heart-beat", text);
    stomp_add_header(head, STOMP_1_0, SITE_PROPERTY, host_format_site(text, connection->client.host));
    if (request != NULL)
        stomp_add_header(head, STOMP_1_0, "response-id", request);
    stomp_answer(connection, "");
}

static int on_connect(struct stomp_connection *connection, const struct stomp_frame *frame, struct error *err)
{
    struct client *client = &connection->client;
    const char *client_id = stomp_header(frame, "client-id");
    enum stomp_version version;
    uint64_t periods[2];
    if (client->session.client_id != NULL)
        return error_set(err, ERR_INVALID, "it is connected already");
    if (agree_on_version(&version, stomp_header(frame, "accept-version"), err) != 0 ||
        agree_on_heartbeats(periods, stomp_header(frame, "heart-beat"), err) != 0)
        return ERR_INVALID;
    struct credentials credentials = {stomp_header_bytes(frame, "login"),
                                      .password = stomp_header_bytes(frame, "passcode")};
    int rc = client_log_in(client, credentials, err);
    if (rc == ERR_BUSY)
        return rc;
    connection->version = rc == 0 ? version : connection->version;
    if (client_lingers(client))
        return rc;
    if (!session_admit(&client->session))
        return error_set(err, ERR_INVALID, "the broker is no longer the master");
    if (rc != 0)
        return rc;
    snprintf(connection->name, sizeof connection->name, "ID:tandemq-%016" PRIx64,
             loop_random(client->host->loop));
    client_id = client_id != NULL && client_id[0] != '\0' ? client_id : connection->name;
    rc = session_claim_client_id(&client->session, client_id, err);
    if (rc != 0)
        return rc;
    client->heartbeat_ms = periods[0] / 2;
    client->patience_ms = periods[1] != 0 ? 2 * periods[1] : YEAR_MS;
    write_connected(connection, frame, periods);
    client->heartbeats_from = client_output_end(client);
    return 0;
}

int stomp_find_transaction(struct stomp_connection *connection, const struct stomp_frame *frame,
                           struct session_transaction **transaction, struct error *err)
{
    const char *name = stomp_header(frame, "transaction");
    struct stomp_transaction *found =
        name != NULL ? TABLE_FIND_TEXT(by_name, connection->transactions, name) : NULL;
    *transaction = found != NULL ? &found->base : NULL;
    return name == NULL || found != NULL ? 0
                                         : error_set(err, ERR_NOT_FOUND, "Invalid transaction id: %s", name);
}

static int on_begin(struct stomp_connection *connection, const struct stomp_frame *frame, struct error *err)
{
    const char *name = stomp_header(frame, "transaction");
    if (name == NULL || strlen(name) > STOMP_ID_MAX)
        return error_set(err, ERR_INVALID, "BEGIN needs a header transaction, of at most %d bytes",
                         STOMP_ID_MAX);
    if (TABLE_FIND_TEXT(by_name, connection->transactions, name) != NULL)
        return error_set(err, ERR_IN_USE, "The transaction was already started: %s", name);
    if (HASH_CNT(by_name, connection->transactions) >= STOMP_TRANSACTIONS_MAX)
        return error_set(err, ERR_LIMIT, "a connection can have %d transactions", STOMP_TRANSACTIONS_MAX);
    size_t size = strlen(name);
    struct stomp_transaction *transaction = memory_zeroed(sizeof *transaction + size + 1);
    memcpy(transaction->name, name, size + 1);
    session_begin(&transaction->base, &connection->client.session, ROLLBACK_KEEP);
    TABLE_ADD(by_name, connection->transactions, transaction->name, size, transaction);
    return 0;
}

static int on_commit_or_abort(struct stomp_connection *connection, const struct stomp_frame *frame,
                              struct error *err)
{
    struct session_transaction *transaction;
    int rc = stomp_find_transaction(connection, frame, &transaction, err);
    if (transaction == NULL)
        return rc != 0 ? rc : error_set(err, ERR_INVALID, "%s needs a header transaction", frame->command);
    if (strcmp(frame->command, "ABORT") == 0)
        session_roll_back(transaction);
    else
        rc = session_commit(transaction, NULL, 0, err);
    free_transaction(connection, CONTAINER_OF(transaction, struct stomp_transaction, base));
    return rc == 0 ? 0 : error_wrap(err, ERR_INVALID, "the transaction is rolled back");
}

/* A client that waits for the receipt reads all that comes before it. */
static int on_disconnect(struct stomp_connection *connection, const struct stomp_frame *frame,
                         struct error *err)
{
    (void)err;
    TABLE_FOR_EACH (struct stomp_subscription, each, connection->subscriptions, by_id)
        if (stomp_header(frame, "receipt") != NULL)
            session_consumer_flush(&each->consumer);
    session_leave(&connection->client.session, ENDING_IN_ORDER);
    return 0;
}

static int handle(struct stomp_connection *connection, const struct stomp_frame *frame, struct error *err)
{
    static const struct {
        const char *command;
        stomp_handler *handle;
    } handlers[] = {
        {"SEND", stomp_on_send},
        {"ACK", stomp_on_settle},
        {"NACK", stomp_on_settle},
        {"BEGIN", on_begin},
        {"COMMIT", on_commit_or_abort},
        {"ABORT", on_commit_or_abort},
        {"SUBSCRIBE", stomp_on_subscribe},
        {"UNSUBSCRIBE", stomp_on_unsubscribe},
        {"DISCONNECT", on_disconnect},
        {"CONNECT", on_connect},
        {"STOMP", on_connect},
    };
    for (size_t i = 0; i < COUNT_OF(handlers); i++)
        if (strcmp(handlers[i].command, frame->command) == 0)
            return stomp_client_id(connection) != NULL || handlers[i].handle == on_connect
                       ? handlers[i].handle(connection, frame, err)
                       : error_set(err, ERR_INVALID, "Not connected.");
    return error_set(err, ERR_INVALID, "Unknown STOMP action: %.40s", frame->command);
}

static int handle_lingering(struct stomp_connection *connection, const struct stomp_frame *frame)
{
    struct client *client = &connection->client;
    const char *command = frame->command;
    struct error err;
    int rc = 0;
    if (client->session.user == NULL && (strcmp(command, "CONNECT") == 0 || strcmp(command, "STOMP") == 0))
        rc = on_connect(connection, frame, &err);
    else if (client->session.user != NULL && strcmp(command, "SEND") == 0 && stomp_fires_and_forgets(frame))
        rc = stomp_on_send(connection, frame, &err);
    if (rc != ERR_BUSY && client->session.user == NULL)
        client_finish(client);
    return rc == ERR_BUSY ? rc : 0;
}

int stomp_on_frame(struct stomp_connection *connection, const struct stomp_frame *frame)
{
    if (client_lingers(&connection->client))
        return handle_lingering(connection, frame);
    const char *receipt = stomp_header(frame, "receipt");
    bool was_connected = stomp_client_id(connection) != NULL;
    struct error err;
    int rc = handle(connection, frame, &err);
    if (rc == ERR_BUSY)
        return rc;
    if (rc != 0) {
        /* A transaction must not commit without a part that was refused. */
        struct session_transaction *transaction;
        if (stomp_find_transaction(connection, frame, &transaction, ERROR_IGNORED) == 0 &&
            transaction != NULL)
            session_doom(transaction, rc, &err);
        stomp_send_error(connection, frame, err.text);
    } else if (receipt != NULL && was_connected) {
        stomp_begin_head(&server_of(connection)->head, "RECEIPT");
        stomp_add(connection, "receipt-id", receipt);
        stomp_answer(connection, "");
    }
    if (rc != 0 && !was_connected)
        client_complain(&connection->client, err.text);
    if (stomp_client_id(connection) == NULL)
        client_finish(&connection->client);
    return 0;
}
