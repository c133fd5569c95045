#include "replication/outside/pq.h"

#include "common/library.h"
#include "common/text.h"

#include <libpq-fe.h>
#include <poll.h>
#include <sys/socket.h>

/* clang-format off */
#define PQ_FUNCTIONS(X) \
    X(conninfoParse) X(conninfoFree) X(connectStartParams) X(connectPoll) X(setnonblocking) X(setNoticeReceiver) \
    X(socket) X(errorMessage) X(finish) X(sendQueryParams) X(flush) X(consumeInput) X(isBusy) X(getResult) \
    X(resultStatus) X(resultErrorField) X(ntuples) X(getvalue) X(getlength) X(clear)
/* clang-format on */

static struct library {
#define X(name) __typeof__(PQ##name) *(name);
    PQ_FUNCTIONS(X)
#undef X
} library;

enum {
    POLL_MS = 50,
    CONNECT_PATIENCE_MS = 2000,
    SLOWEST_BYTES_PER_MS = 2000, /* what the server must at least get written */
    BINARY = 1,
    ITEM_SIZE = 256,
};

#define UNDEFINED_TABLE "42P01"

/* Empty if it is not given. */
static const char *find_option(const PQconninfoOption *options, const char *keyword)
{
    for (; options->keyword != NULL; options++)
        if (options->val != NULL && strcmp(options->keyword, keyword) == 0)
            return options->val;
    return "";
}

int database_prepare(const struct database_config *config, struct error *err)
{
#define X(name) {"PQ" #name, offsetof(struct library, name)},
    static const struct library_symbol symbols[] = {PQ_FUNCTIONS(X)};
#undef X
    int rc =
        library.clear != NULL ? 0 : library_load("libpq.so.5", symbols, COUNT_OF(symbols), &library, err);
    if (rc != 0)
        return error_wrap(err, rc, "--database needs libpq");
    /* libpq's own complaint would quote the string, which may hold a password. */
    PQconninfoOption *options = library.conninfoParse(config->connection, NULL);
    if (options == NULL)
        return error_set(
            err, ERR_INVALID,
            "--database is not like postgresql://USER@HOST/DATABASE, or names an unknown option");
    for (const PQconninfoOption *option = options; option->keyword != NULL; option++)
        if (option->val != NULL && strcmp(option->dispchar, "*") == 0)
            rc = error_set(err, ERR_INVALID,
                           "--database must hold no password, which the log and the list of processes would "
                           "show; use --database-password-file");
    /* What follows the colon is taken for a port if a password has a slash. */
    const char *ports = find_option(options, "port");
    if (rc == 0 && ports[strspn(ports, "0123456789,")] != '\0')
        rc = error_set(err, ERR_INVALID, "--database has a port that is no number, or a password");
    library.conninfoFree(options);
    return rc;
}

void pq_close(struct pq *pq)
{
    library.clear(pq->result);
    library.finish(pq->connection);
    pq->result = NULL;
    pq->connection = NULL;
}

/* The first line of libpq's text. */
static int fail_as_told(const struct pq *pq, struct error *err)
{
    const char *text = library.errorMessage(pq->connection);
    return error_set(err, ERR_IO, "%.*s", (int)strcspn(text, "\n"), text);
}

static int await_socket(const struct pq *pq, short events, uint64_t patience_ms, struct error *err)
{
    struct pollfd watch = {library.socket(pq->connection), events, 0};
    for (uint64_t waited_ms = 0; waited_ms < patience_ms && !*pq->is_cancelled; waited_ms += POLL_MS)
        if (watch.fd < 0 || poll(&watch, 1, POLL_MS) > 0)
            return 0;
    return error_set(err, ERR_IO, "it does not answer");
}

static int flush(struct pq *pq, struct error *err)
{
    int pending;
    while ((pending = library.flush(pq->connection)) > 0) {
        if (await_socket(pq, POLLIN | POLLOUT, pq->patience_ms, err) != 0)
            return ERR_IO;
        if (!library.consumeInput(pq->connection))
            break;
    }
    return pending == 0 ? 0 : fail_as_told(pq, err);
}

static int judge(struct pq *pq, struct error *err)
{
    ExecStatusType status = library.resultStatus(pq->result);
    if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK)
        return 0;
    const char *state = library.resultErrorField(pq->result, PG_DIAG_SQLSTATE);
    const char *message = library.resultErrorField(pq->result, PG_DIAG_MESSAGE_PRIMARY);
    if (state == NULL || message == NULL)
        return fail_as_told(pq, err);
    return error_set(err, strcmp(state, UNDEFINED_TABLE) == 0 ? ERR_NOT_FOUND : ERR_IO, "%s", message);
}

/* Reads to the end: a statement's own result comes before its commit, which may yet fail. */
static int collect(struct pq *pq, uint64_t patience_ms, struct error *err)
{
    for (int rc = 0;;) {
        while (library.isBusy(pq->connection)) {
            struct error trouble;
            if (await_socket(pq, POLLIN, patience_ms, &trouble) != 0 ||
                (!library.consumeInput(pq->connection) && fail_as_told(pq, &trouble) != 0))
                return rc != 0 ? ERR_IO : error_set(err, ERR_IO, "%s", trouble.text);
        }
        PGresult *next = library.getResult(pq->connection);
        if (next == NULL && rc == 0 && pq->is_unreplicated)
            return error_set(err, ERR_IO, "a commit's wait for the database's replica was cancelled");
        if (next == NULL)
            return rc;
        library.clear(pq->result);
        pq->result = next;
        if (rc == 0)
            rc = judge(pq, err);
    }
}

static int execute(struct pq *pq, const char *statement,
                   const struct pq_parameter parameters[PQ_PARAMETERS_MAX], struct error *err)
{
    static const Oid oids[] = {[PQ_BIGINT] = 20, [PQ_TEXT] = 25, [PQ_BYTEA] = 17};
    uint8_t numbers[PQ_PARAMETERS_MAX][sizeof(uint64_t)];
    Oid types[PQ_PARAMETERS_MAX];
    const char *values[PQ_PARAMETERS_MAX];
    int sizes[PQ_PARAMETERS_MAX];
    int formats[PQ_PARAMETERS_MAX];
    uint64_t total = 0;
    int count = 0;
    for (; count < PQ_PARAMETERS_MAX && parameters[count].type != PQ_END; count++) {
        const struct pq_parameter *parameter = &parameters[count];
        struct bytes value = parameter->type == PQ_BIGINT
                                 ? (struct bytes){numbers[count], sizeof numbers[count]}
                                 : parameter->bytes;
        put_u64(numbers[count], parameter->number);
        types[count] = oids[parameter->type];
        values[count] = value.size > 0 ? (const char *)value.data : "";
        sizes[count] = (int)value.size;
        formats[count] = BINARY;
        total += value.size;
    }
    pq->is_unreplicated = false;
    if (!library.sendQueryParams(pq->connection, statement, count, types, values, sizes, formats, BINARY))
        return fail_as_told(pq, err);
    int rc = flush(pq, err);
    return rc != 0 ? rc : collect(pq, pq->patience_ms + total / SLOWEST_BYTES_PER_MS, err);
}

/* A commit must mean what it does on a broker's own disk, and wait for a synchronous replica if there is one.
 * The settings that do both are left as they are. */
static int make_durable(struct pq *pq, struct error *err)
{
    static const char statement[] =
        "select current_setting('fsync')::boolean, set_config('synchronous_commit',"
        " regexp_replace(current_setting('synchronous_commit'), 'off|local', 'on'), false),"
        " set_config('client_min_messages', 'warning', false),"
        " set_config('default_transaction_isolation', 'read committed', false)";
    int rc = execute(pq, statement, (const struct pq_parameter[PQ_PARAMETERS_MAX]){{PQ_END, 0, {0}}}, err);
    if (rc == 0 && pq_number(pq, 0, 0) == 0)
        rc = error_set(err, ERR_IO, "it runs with fsync = off, so it could lose what it has committed");
    return rc;
}

/* A commit whose wait for the replica is cancelled succeeds, with a warning. That has no code of its own, and
 * its text is translated. */
static void on_notice(void *arg, const PGresult *notice)
{
    struct pq *pq = arg;
    const char *source = library.resultErrorField(notice, PG_DIAG_SOURCE_FUNCTION);
    pq->is_unreplicated |= source != NULL && strcmp(source, "SyncRepWaitForLSN") == 0;
}

/* One of the hosts that --database lists. What is empty is left to libpq. */
struct server {
    char host[ITEM_SIZE];
    char address[ITEM_SIZE];
    char port[ITEM_SIZE];
};

static size_t count_items(const char *list)
{
    size_t count = 1;
    for (; (list = strchr(list, ',')) != NULL; list++)
        count++;
    return count;
}

/* A list of one serves for all. */
static void pick_item(char out[ITEM_SIZE], const char *list, size_t index)
{
    for (; index > 0 && strchr(list, ',') != NULL; index--)
        list = strchr(list, ',') + 1;
    text_copy(out, MINIMUM(strcspn(list, ",") + 1, (size_t)ITEM_SIZE), list);
}

/* Returns how many there are. */
static size_t pick_server(struct server *server, const struct pq *pq)
{
    PQconninfoOption *options = library.conninfoParse(pq->config->connection, NULL);
    ASSERT(options != NULL);
    const char *hosts = find_option(options, "host");
    const char *addresses = find_option(options, "hostaddr");
    const char *ports = find_option(options, "port");
    size_t count = count_items(hosts[0] != '\0' ? hosts : addresses);
    *server = (struct server){0};
    if (count > 1) {
        pick_item(server->host, hosts, pq->host % count);
        pick_item(server->address, addresses, pq->host % count);
        pick_item(server->port, ports, pq->host % count);
        if (server->port[0] == '\0' && ports[0] != '\0')
            TEXT_COPY(server->port, "5432");
    }
    library.conninfoFree(options);
    return count;
}

static int connect_to_server(struct pq *pq, const struct server *server, struct error *err)
{
    static const char *const names[] = {"fallback_application_name",
                                        "target_session_attrs",
                                        "dbname",
                                        "password",
                                        "host",
                                        "hostaddr",
                                        "port",
                                        NULL};
    const char *const values[] = {"tandemq",    "read-write",    pq->config->connection, pq->config->password,
                                  server->host, server->address, server->port,           NULL};
    pq->connection = library.connectStartParams(names, values, true);
    ASSERT(pq->connection != NULL);
    pq->connections++;
    library.setNoticeReceiver(pq->connection, on_notice, pq);
    for (PostgresPollingStatusType status = PGRES_POLLING_WRITING; status != PGRES_POLLING_OK;) {
        bool reads = status == PGRES_POLLING_READING;
        int rc = await_socket(pq, reads ? POLLIN : POLLOUT, CONNECT_PATIENCE_MS, err);
        if (rc != 0 && (reads || *pq->is_cancelled))
            return rc;
        /* libpq calls the next address of a name only when this one has failed. */
        if (rc != 0)
            shutdown(library.socket(pq->connection), SHUT_RDWR);
        status = library.connectPoll(pq->connection);
        if (status == PGRES_POLLING_FAILED)
            return rc != 0 ? rc : fail_as_told(pq, err);
    }
    return library.setnonblocking(pq->connection, true) != 0 ? fail_as_told(pq, err) : make_durable(pq, err);
}

/* Without blocking, libpq itself would wait for a silent host for ever, and never call the next. */
static int connect_to_any(struct pq *pq, struct error *err)
{
    struct error all = {""};
    for (size_t tried = 0, count = 1; tried < count; tried++, pq->host++) {
        struct server server;
        count = pick_server(&server, pq);
        int rc = connect_to_server(pq, &server, err);
        if (rc == 0 || count == 1)
            return rc;
        pq_close(pq);
        error_append(&all, "%s%s: %s", tried > 0 ? "; " : "",
                     server.host[0] != '\0' ? server.host : server.address, err->text);
    }
    return error_set(err, ERR_IO, "%s", all.text);
}

int pq_run(struct pq *pq, const char *statement, const struct pq_parameter parameters[PQ_PARAMETERS_MAX],
           struct error *err)
{
    int rc = pq->connection == NULL ? connect_to_any(pq, err) : 0;
    if (rc == 0)
        rc = execute(pq, statement, parameters, err);
    if (rc != 0 && rc != ERR_NOT_FOUND)
        pq_close(pq);
    return rc;
}

size_t pq_rows(const struct pq *pq)
{
    return (size_t)library.ntuples(pq->result);
}

struct bytes pq_bytes(const struct pq *pq, size_t row, int column)
{
    return (struct bytes){(const uint8_t *)library.getvalue(pq->result, (int)row, column),
                          (size_t)library.getlength(pq->result, (int)row, column)};
}

uint64_t pq_number(const struct pq *pq, size_t row, int column)
{
    struct bytes value = pq_bytes(pq, row, column);
    struct cursor cursor = cursor_over(value.data, value.size);
    return cursor_integer(&cursor, MINIMUM(value.size, sizeof(uint64_t)));
}
