/* A session's dealings with queues, topics, exchanges and bindings. Each fails as the core's function of the
 * like name does. */
#pragma once

#include "broker/model/events.h"
#include "broker/session/host.h"

/* A temporary one is the session's own until it leaves. */
int session_create_destination(struct session *session, struct destination destination, struct error *err);
int session_delete_destination(struct session *session, struct destination destination, struct error *err);
bool session_owns(const struct session *session, struct destination temporary);
size_t session_count_temporaries(const struct session *session);

/* For a protocol that refuses a producer before its first send. The name may be composite. */
int session_check_right(const struct session *session, enum right right, struct destination destination,
                        struct error *err);
/* Whether somebody but a bridge would take what is sent there. */
bool session_finds_demand(const struct session *session, struct destination destination);

/* That its user has some right on a queue, whose name is literal. */
int session_check_queue(const struct session *session, struct destination address, struct error *err);
/* False if it does not exist. Like the exchange's below, it checks no right. */
bool session_inspect_queue(const struct session *session, struct destination address,
                           struct queue_facts *facts);
int session_declare_queue(struct session *session, struct destination address,
                          const struct queue_settings *settings, struct error *err);
void session_renew_queue(struct session *session, struct destination address);
int session_purge_queue(struct session *session, struct destination address, struct error *err);
int session_remove_queue(struct session *session, struct destination address, struct error *err);

const struct exchange_settings *session_inspect_exchange(const struct session *session,
                                                         struct destination address);
int session_declare_exchange(struct session *session, struct destination address,
                             const struct exchange_settings *settings, struct error *err);
int session_remove_exchange(struct session *session, struct destination address, bool if_unused,
                            struct error *err);
int session_set_binding(struct session *session, const struct binding_spec *spec, bool exists,
                        struct error *err);

/* For a protocol that tells its clients what happens in the broker, while that serves. */

/* The observer is borrowed; NULL removes it. Selectors then find ids that the broker gives, behind the
 * prefix. */
void host_observe(struct host *host, const struct core_observer *observer, const char *jms_id_prefix);
bool host_has_subscribers(const struct host *host, const char *topic);
/* The visitor may send, but not delete. */
void host_visit_destinations(const struct host *host, bool only_temporary, destination_fn *visit, void *arg);
