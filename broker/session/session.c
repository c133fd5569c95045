#include "broker/session/session.h"

#include "broker/core/dispatch/dispatch.h"
#include "broker/core/queue/queue.h"
#include "broker/model/names.h"
#include "broker/session/consumer.h"
#include "broker/session/internal.h"

void session_init(struct session *session, struct host *host)
{
    *session = (struct session){.host = host, .acknowledge = {.run = consumers_acknowledge, .arg = session}};
    list_init(&session->owner.queues);
    list_init(&session->transactions);
    list_init(&session->consumers);
    list_init(&session->acknowledging);
}

bool session_admit_unfenced(struct session *session)
{
    session->is_admitted = session->host->core != NULL;
    session->barrier = 0;
    return session->is_admitted;
}

bool session_admit(struct session *session)
{
    if (session_admit_unfenced(session))
        core_fence(session_core(session));
    return session->is_admitted;
}

void session_withdraw(struct session *session)
{
    session->is_admitted = false;
    session->barrier = 0;
}

void session_await_commit(struct session *session)
{
    session->barrier = core_barrier(session_core(session));
}

bool session_is_committed(const struct session *session)
{
    return session->barrier <= session->host->commit;
}

int session_claim_client_id(struct session *session, const char *client_id, struct error *err)
{
    size_t size = strlen(client_id);
    struct session *other = TABLE_FIND_TEXT(by_client_id, session->host->client_ids, client_id);
    if (other != NULL)
        return error_set(err, ERR_IN_USE, "client %s is already connected", client_id);
    if (name_check_subscriber(client_id, "a client id", err) != 0)
        return ERR_INVALID;
    session->client_id = memory_copy_text(client_id);
    TABLE_ADD(by_client_id, session->host->client_ids, session->client_id, size, session);
    return 0;
}

int client_identify(struct client *client, struct bytes name, bool is_returning, struct error *err)
{
    struct session *session = &client->session;
    struct bytes protocol = bytes_of_text(client->ops->protocol);
    struct blob *key = blob_new(protocol.size + name.size);
    put_bytes(put_bytes(key->data, protocol.data, protocol.size), name.data, name.size);
    struct session *earlier = TABLE_FIND(by_name, client->host->named, key->data, key->size);
    if (earlier != NULL && !user_may_act_for(session->user, earlier->user->mark)) {
        blob_unref(key);
        return error_set(err, ERR_DENIED, "the connection id is another user's");
    }
    if (earlier != NULL)
        client_close(earlier->client, PARTING_DISMISSED, "another connection has the same client id");
    if (is_returning)
        client_pardon(session_core(session)->queues, blob_bytes(key));
    session->name = key;
    TABLE_ADD(by_name, client->host->named, key->data, key->size, session);
    return 0;
}

static void let_go_of_messages(struct session *session, enum ending ending)
{
    LIST_FOR_ITEMS (struct session_transaction, each, &session->transactions, node)
        session_roll_back(each);
    unsettled_forget_all(session);
    LIST_FOR_ITEMS (struct session_consumer, each, &session->consumers, node)
        session_consumer_close(each, ending);
    task_cancel(&session->acknowledge);
}

void session_leave(struct session *session, enum ending ending)
{
    if (!session->is_admitted)
        return;
    struct core *core = session_core(session);
    if (session->name != NULL)
        client_loss_begin(core->queues, blob_bytes(session->name));
    let_go_of_messages(session, ending);
    if (session->name != NULL) {
        client_loss_end(core->queues);
        HASH_DELETE(by_name, session->host->named, session);
    }
    temporaries_release(session,
                        session->may_return && (ending == ENDING_LOST || ending == ENDING_BLAMELESS));
    owner_leave(core->dispatcher, &session->owner);
    if (session->client_id != NULL)
        HASH_DELETE(by_client_id, session->host->client_ids, session);
    blob_unref(session->name);
    free(session->client_id);
    session->name = NULL;
    session->client_id = NULL;
    session->may_return = false;
}
