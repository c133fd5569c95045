/* Local transactions and XA branches, up to the point where the core owns them. */
#include "broker/protocols/openwire/connection.h"

enum {
    XID_PART_MAX = 64,
    TRANSACTION_KEY_MAX = 1 + 4 + 2 * XID_PART_MAX,
    LOCAL_KEY = 0xff, /* an xid begins with the size of its global part */
    VOTE_PREPARED = 0,
    VOTE_READ_ONLY = 3,
    RECOVERED_MAX = INT16_MAX, /* what one answer can list */
};

/* One TransactionInfo. */
struct request {
    struct connection *connection;
    const struct wire_command *command;
    struct bytes key;
    struct jms_transaction *open; /* or NULL */
    bool is_xa;
};

/* No bytes for a null, or an xid that XA does not allow. An XA key is the xid that the core stores. */
static struct bytes make_key(uint8_t out[TRANSACTION_KEY_MAX], const struct connection *connection,
                             const struct wire_transaction_id *id)
{
    uint8_t *end = out;
    if (id->type == TYPE_LOCAL_TRANSACTION_ID) {
        end = put_u64(put_u64(put_u8(out, LOCAL_KEY), (uintptr_t)connection), (uint64_t)id->value);
    } else if (id->type != TYPE_NULL && id->global.size <= XID_PART_MAX && id->branch.size <= XID_PART_MAX) {
        end = put_u32(put_u8(out, (uint8_t)id->global.size), (uint32_t)id->format);
        end = put_bytes(put_bytes(end, id->global.data, id->global.size), id->branch.data, id->branch.size);
    }
    return (struct bytes){out, (size_t)(end - out)};
}

static struct jms_transaction *find_by_key(const struct openwire_server *server, struct bytes key)
{
    return key.size > 0 ? TABLE_FIND(by_key, server->transactions, key.data, key.size) : NULL;
}

struct jms_transaction *connection_find_transaction(struct connection *connection,
                                                    const struct wire_transaction_id *id)
{
    uint8_t space[TRANSACTION_KEY_MAX];
    return find_by_key(server_of(connection), make_key(space, connection, id));
}

/* Rolls it back, unless it has ended. The client delivers the messages again by itself. */
static void end_transaction(struct jms_transaction *open)
{
    session_roll_back(&open->base);
    struct connection *owner = open->owner;
    owner->transaction_count--;
    owner->replayed_count -= open->may_be_replayed;
    HASH_DELETE(by_key, server_of(owner)->transactions, open);
    list_remove(&open->node);
    blob_unref(open->key);
    free(open);
}

void connection_roll_back_all(struct connection *connection)
{
    LIST_FOR_ITEMS (struct jms_transaction, each, &connection->transactions, node)
        end_transaction(each);
    blob_unref(connection->failed_xid);
    connection->failed_xid = NULL;
}

static void doom(struct jms_transaction *open, const char *reason)
{
    struct error err;
    session_doom(&open->base, error_set(&err, ERR_INVALID, "%s", reason), &err);
}

static int refuse_unknown(const struct request *request)
{
    return connection_refuse(request->connection, request->command,
                             request->is_xa ? EXCEPTION_XA_UNKNOWN : EXCEPTION_ROLLED_BACK,
                             "the transaction has not been started, or has ended");
}

static int report_rollback(const struct request *request, const struct error *err)
{
    struct connection *connection = request->connection;
    reset_note_rollback(connection);
    blob_unref(connection->failed_xid);
    connection->failed_xid = blob_copy(request->key);
    return connection_refuse(connection, request->command,
                             request->is_xa ? EXCEPTION_XA_ROLLED_BACK : EXCEPTION_ROLLED_BACK,
                             "the transaction is rolled back: %s", err->text);
}

static enum branch_state branch_of(const struct request *request)
{
    return request->is_xa ? session_find_branch(session_of(request->connection), request->key)
                          : BRANCH_UNKNOWN;
}

static void open_transaction(const struct request *request)
{
    struct connection *connection = request->connection;
    struct jms_transaction *open = NEW(struct jms_transaction);
    bool is_prepared = branch_of(request) == BRANCH_PREPARED;
    *open = (struct jms_transaction){
        .owner = connection,
        .key = blob_copy(request->key),
        .first_id = (uint32_t)request->command->id,
        .may_be_replayed = connection->may_be_replaying,
        .was_prepared = is_prepared && connection->may_be_replaying,
        .was_committed = connection->may_be_replaying && branch_of(request) == BRANCH_COMMITTED,
    };
    session_begin(&open->base, session_of(connection), ROLLBACK_KEEP);
    TABLE_ADD(by_key, server_of(connection)->transactions, open->key->data, open->key->size, open);
    list_append(&connection->transactions, &open->node);
    connection->transaction_count++;
    connection->replayed_count += open->may_be_replayed;
    if (is_prepared && !open->was_prepared)
        doom(open, "a prepared branch has the same xid");
}

/* For an open branch this joins or resumes it. */
static int on_begin(const struct request *request)
{
    struct connection *connection = request->connection;
    struct jms_transaction *open = request->open;
    if (open == NULL && connection->transaction_count >= CONNECTION_OBJECTS_MAX)
        return connection_refuse(connection, request->command, EXCEPTION_RESOURCE,
                                 "a connection can have %d open transactions", CONNECTION_OBJECTS_MAX);
    if (open == NULL)
        open_transaction(request);
    else if (open->owner != connection && (open->owner->is_fault_tolerant || connection->is_fault_tolerant))
        doom(open, "a failover connection cannot share a branch with another connection");
    else
        open->end_id = 0;
    return connection_confirm(connection, request->command);
}

static int on_end(const struct request *request)
{
    if (request->open == NULL)
        return refuse_unknown(request);
    if (request->open->owner == request->connection)
        request->open->end_id = (uint32_t)request->command->id;
    return connection_confirm(request->connection, request->command);
}

/* The client checks for this too, but not if the connection breaks after its check. */
static void doom_if_acks_may_be_lost(const struct request *request)
{
    struct jms_transaction *open = request->open;
    uint32_t last_id = open->end_id != 0 ? open->end_id : (uint32_t)request->command->id;
    if (open->may_be_replayed && open->owner->has_consumed &&
        !replay_has_all(&open->owner->seen_ids, open->first_id, last_id))
        doom(open, "it was repeated after a failover, and may have lost acknowledgements");
}

static bool is_repeat(const struct jms_transaction *open)
{
    return open->was_prepared || (open->was_committed && session_transaction_is_empty(&open->base));
}

static int vote(const struct request *request, int32_t result)
{
    return connection_respond(
        request->connection, request->command,
        (struct wire_command){.type = TYPE_INTEGER_RESPONSE, .response.result = result});
}

static bool has_committed_before(const struct request *request)
{
    return request->connection->is_reconnect && branch_of(request) == BRANCH_COMMITTED;
}

static int on_prepare(const struct request *request)
{
    struct error err;
    if (request->open == NULL || is_repeat(request->open)) {
        if (request->open != NULL)
            end_transaction(request->open);
        bool is_known = branch_of(request) == BRANCH_PREPARED || has_committed_before(request);
        return is_known ? vote(request, VOTE_PREPARED) : refuse_unknown(request);
    }
    doom_if_acks_may_be_lost(request);
    if (session_transaction_is_empty(&request->open->base)) {
        end_transaction(request->open);
        return vote(request, VOTE_READ_ONLY);
    }
    int rc = session_prepare(&request->open->base, session_of(request->connection), request->key, &err);
    end_transaction(request->open);
    return rc == 0 ? vote(request, VOTE_PREPARED) : report_rollback(request, &err);
}

/* The open one, or else the prepared branch. */
static int commit(const struct request *request, struct jms_transaction *open)
{
    struct error err;
    int rc = open != NULL ? session_commit(&open->base, NULL, 0, &err)
                          : session_end_branch(session_of(request->connection), request->key, true, &err);
    if (open != NULL)
        end_transaction(open);
    return rc == 0 ? connection_confirm(request->connection, request->command)
                   : report_rollback(request, &err);
}

static int on_commit_prepared(const struct request *request)
{
    bool is_prepared = branch_of(request) == BRANCH_PREPARED;
    if (request->open != NULL && is_repeat(request->open))
        end_transaction(request->open);
    else if (request->open != NULL && !is_prepared)
        return connection_refuse(request->connection, request->command, EXCEPTION_XA_PROTOCOL,
                                 "the branch has not been prepared");
    if (is_prepared)
        return commit(request, NULL);
    return has_committed_before(request) ? connection_confirm(request->connection, request->command)
                                         : refuse_unknown(request);
}

static int on_commit_at_once(const struct request *request)
{
    if (request->open == NULL)
        return branch_of(request) == BRANCH_PREPARED ? commit(request, NULL) : refuse_unknown(request);
    if (request->open->was_prepared)
        doom(request->open, "a prepared branch has the same xid");
    doom_if_acks_may_be_lost(request);
    return commit(request, request->open);
}

static int on_rollback(const struct request *request)
{
    struct connection *connection = request->connection;
    bool is_prepared = branch_of(request) == BRANCH_PREPARED;
    bool has_failed = connection->failed_xid != NULL &&
                      bytes_compare(blob_bytes(connection->failed_xid), request->key) == 0;
    if (request->is_xa && request->open == NULL && !is_prepared && !has_failed)
        return refuse_unknown(request);
    reset_note_rollback(connection);
    if (is_prepared && (request->open == NULL || request->open->was_prepared))
        session_end_branch(session_of(connection), request->key, false, ERROR_IGNORED);
    if (request->open != NULL && request->open->is_blameless)
        doom(request->open, "the client has reconnected");
    if (request->open != NULL)
        end_transaction(request->open);
    return connection_confirm(connection, request->command);
}

struct recovery {
    struct encoder encoder;
    uint16_t count;
};

static void list_branch(void *arg, struct bytes xid)
{
    struct recovery *recovery = arg;
    struct cursor cursor = cursor_over(xid.data, xid.size);
    struct wire_transaction_id id = {.type = TYPE_XA_TRANSACTION_ID, .global.size = cursor_u8(&cursor)};
    id.format = (int32_t)cursor_u32(&cursor);
    id.global.data = cursor_take(&cursor, id.global.size);
    id.branch = (struct bytes){cursor.data, cursor.left};
    if (cursor.overrun || recovery->count == RECOVERED_MAX)
        return;
    codec_encode_xid(&recovery->encoder, &id);
    recovery->count++;
}

static int on_recover(const struct request *request)
{
    struct buffer items = {0};
    struct recovery recovery = {{.out = &items, .version = request->connection->version}, 0};
    buffer_reserve(&items, 1); /* an empty array is not a null */
    session_visit_branches(session_of(request->connection), list_branch, &recovery);
    connection_respond(request->connection, request->command,
                       (struct wire_command){.type = TYPE_DATA_ARRAY_RESPONSE,
                                             .response.array = {recovery.count, buffer_bytes(&items)}});
    buffer_release(&items);
    return 0;
}

static int on_forget(const struct request *request)
{
    if (request->open != NULL && !request->open->was_prepared)
        return on_rollback(request);
    return connection_refuse(request->connection, request->command, EXCEPTION_XA_UNKNOWN,
                             "the broker never completes a branch heuristically, so there is none to forget");
}

static int check_owner(const struct request *request, struct error *err)
{
    const struct user *user = request->connection->client.session.user;
    if (request->open != NULL && !user_may_act_for(user, request->open->owner->client.session.user->mark))
        return error_set(err, ERR_DENIED, "the branch is another user's");
    return session_check_branch(session_of(request->connection), request->key, err);
}

/* The client takes a one-phase commit without an answer for a rollback, so none may happen once the output
 * has ended. It repeats a prepare without the acknowledgements, and that is then refused. */
static bool is_left_unanswered(const struct request *request, uint8_t step)
{
    struct connection *connection = request->connection;
    if (step != STEP_COMMIT_ONE_PHASE && step != STEP_PREPARE)
        return false;
    const struct jms_transaction *open = request->open;
    bool is_stale = open != NULL && open->has_stale_ack && open->owner->is_fault_tolerant;
    if (is_stale)
        reset_begin(open->owner,
                    "it has acknowledged stale copies of messages, which it drops when it reconnects");
    return (is_stale && open->owner == connection) || connection->client.output.is_ending;
}

int connection_on_transaction_info(struct connection *connection, const struct wire_command *command)
{
    static int (*const steps[])(const struct request *request) = {
        [STEP_BEGIN] = on_begin,
        [STEP_PREPARE] = on_prepare,
        [STEP_COMMIT_ONE_PHASE] = on_commit_at_once,
        [STEP_COMMIT_TWO_PHASE] = on_commit_prepared,
        [STEP_ROLLBACK] = on_rollback,
        [STEP_RECOVER] = on_recover,
        [STEP_FORGET] = on_forget,
        [STEP_END] = on_end,
    };
    const struct transaction_info *info = &command->transaction;
    uint8_t space[TRANSACTION_KEY_MAX];
    uint8_t step = (uint8_t)info->step;
    struct request request = {connection, command, make_key(space, connection, &info->id), NULL,
                              info->id.type == TYPE_XA_TRANSACTION_ID};
    if (step >= COUNT_OF(steps) || (step == STEP_PREPARE && !request.is_xa))
        return connection_refuse(connection, command, EXCEPTION_GENERAL, "the transaction has no step %u",
                                 step);
    if (request.key.size == 0 && step != STEP_RECOVER)
        return connection_refuse(connection, command, EXCEPTION_XA_INVALID,
                                 "the transaction has no id, or a part of its xid is over %d bytes",
                                 XID_PART_MAX);
    request.open = find_by_key(server_of(connection), request.key);
    struct error err;
    if (step != STEP_RECOVER && check_owner(&request, &err) != 0)
        return connection_conclude(connection, command, ERR_DENIED, &err);
    return is_left_unanswered(&request, step) ? 0 : steps[step](&request);
}
