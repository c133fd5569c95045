#include "broker/session/destinations.h"

#include "broker/core/dispatch/dispatch.h"
#include "broker/core/exchange/exchange.h"
#include "broker/core/queue/queue.h"
#include "broker/model/conventions.h"
#include "broker/model/names.h"
#include "broker/model/properties.h"
#include "broker/session/internal.h"

struct temporary {
    UT_hash_handle by_name;
    enum destination_kind kind;
    char name[];
};

static struct temporary *find_temporary(const struct session *session, struct destination destination)
{
    struct temporary *temporary = TABLE_FIND_TEXT(by_name, session->temporaries, destination.name);
    return temporary != NULL && temporary->kind == destination.kind ? temporary : NULL;
}

int session_create_destination(struct session *session, struct destination destination, struct error *err)
{
    size_t size = strlen(destination.name);
    if (session_owns(session, destination))
        return 0;
    int rc = destination_create(session_core(session)->queues, session->user, destination, err);
    if (rc != 0 || !kind_is_temporary(destination.kind))
        return rc;
    struct temporary *temporary = memory_zeroed(sizeof *temporary + size + 1);
    temporary->kind = destination.kind;
    memcpy(temporary->name, destination.name, size + 1);
    TABLE_ADD(by_name, session->temporaries, temporary->name, size, temporary);
    return 0;
}

static void release(struct session *session, struct temporary *temporary, bool may_return)
{
    struct destination destination = {temporary->kind, "", temporary->name};
    if (may_return)
        destination_abandon(session_core(session)->queues, destination);
    else
        destination_delete_own(session_core(session)->dispatcher, destination);
    HASH_DELETE(by_name, session->temporaries, temporary);
    free(temporary);
}

int session_delete_destination(struct session *session, struct destination destination, struct error *err)
{
    struct temporary *temporary = find_temporary(session, destination);
    if (temporary == NULL)
        return destination_delete(session_core(session)->dispatcher, session->user, destination, err);
    release(session, temporary, false);
    return 0;
}

void temporaries_release(struct session *session, bool may_return)
{
    TABLE_FOR_EACH (struct temporary, each, session->temporaries, by_name)
        release(session, each, may_return);
}

bool session_owns(const struct session *session, struct destination temporary)
{
    return find_temporary(session, temporary) != NULL;
}

size_t session_count_temporaries(const struct session *session)
{
    return HASH_CNT(by_name, session->temporaries);
}

int session_check_right(const struct session *session, enum right right, struct destination destination,
                        struct error *err)
{
    return destination_check_right(session_core(session)->queues, session->user, right, destination, err);
}

bool session_finds_demand(const struct session *session, struct destination destination)
{
    return destination_is_wanted(session_core(session)->dispatcher, destination, BRIDGE_CLIENT_ID);
}

int session_check_queue(const struct session *session, struct destination address, struct error *err)
{
    return queue_check_right(session_core(session)->queues, session->user, RIGHT_ANY, address, err);
}

bool session_inspect_queue(const struct session *session, struct destination address,
                           struct queue_facts *facts)
{
    return queue_inspect(session_core(session)->queues, address, facts);
}

int session_declare_queue(struct session *session, struct destination address,
                          const struct queue_settings *settings, struct error *err)
{
    return queue_declare(session_core(session)->queues, session->user, address, settings, &session->owner,
                         err);
}

void session_renew_queue(struct session *session, struct destination address)
{
    queue_renew(session_core(session)->queues, address);
}

int session_purge_queue(struct session *session, struct destination address, struct error *err)
{
    return queue_purge(session_core(session)->queues, session->user, address, err);
}

int session_remove_queue(struct session *session, struct destination address, struct error *err)
{
    return queue_remove(session_core(session)->dispatcher, session->user, address, err);
}

const struct exchange_settings *session_inspect_exchange(const struct session *session,
                                                         struct destination address)
{
    return exchange_inspect(session_core(session)->exchanges, address);
}

int session_declare_exchange(struct session *session, struct destination address,
                             const struct exchange_settings *settings, struct error *err)
{
    return exchange_declare(session_core(session)->exchanges, session->user, address, settings, err);
}

int session_remove_exchange(struct session *session, struct destination address, bool if_unused,
                            struct error *err)
{
    return exchange_remove(session_core(session)->exchanges, session->user, address, if_unused, err);
}

int session_set_binding(struct session *session, const struct binding_spec *spec, bool exists,
                        struct error *err)
{
    return (exists ? binding_add : binding_remove)(session_core(session)->exchanges, session->user, spec,
                                                   err);
}

void host_observe(struct host *host, const struct core_observer *observer, const char *jms_id_prefix)
{
    base_matcher(host->core->base)->jms_id_prefix = jms_id_prefix;
    core_observe(host->core, observer);
}

bool host_has_subscribers(const struct host *host, const char *topic)
{
    return topic_has_subscribers(host->core->queues, topic);
}

void host_visit_destinations(const struct host *host, bool only_temporary, destination_fn *visit, void *arg)
{
    (only_temporary ? destinations_visit_temporary : destinations_visit)(host->core->queues, visit, arg);
}
