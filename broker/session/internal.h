/* What the session layer's files ask of each other. */
#pragma once

#include "broker/core/core.h"
#include "broker/session/client.h"
#include "broker/session/transaction.h"
#include "common/conn.h"

enum {
    ANSWERS_MAX = 4096, /* that a client may leave unread */
};

static inline struct core *session_core(const struct session *session)
{
    ASSERT(session->is_admitted);
    return session->host->core;
}

/* Each consumer gets a message of any size, so that alone does not keep the output within its share. */
static inline size_t large_output_limit(const struct host *host)
{
    return host->config.output_bytes + host->config.output_bytes / 2;
}

/* output.c */

/* Sends what the commit point has passed. */
void output_release(struct client *client);
/* Some of it has gone out. */
void output_note_sent(struct client *client);
/* What the socket does not take at once is dropped. */
void client_end_output_now(struct client *client);
void host_offer_output_room(struct host *host);

/* rotation.c */

void rotation_init(struct host *host);
void rotation_release(struct host *host);
/* Lets paused clients try again. */
void rotation_advance(struct host *host);
void rotation_tick(struct client *client, uint64_t elapsed_ms);
void rotation_leave(struct client *client);
callback_fn client_resume;
/* Before each request. After ERR_BUSY the caller pauses the connection, which is resumed in time. */
int client_check_request(struct client *client);
/* Ends the client's turn. Only a few large requests are read at once, so it may pause the connection. */
void client_expect_input(struct client *client, size_t size);

/* linger.c */

void linger_tick(struct client *client, uint64_t elapsed_ms);
/* Closes it so that the client's next write fails. */
void client_reset(struct client *client);

/* consumer.c */

void consumers_resume(struct session *session);
/* Acknowledges the automatic deliveries that are due. */
void consumers_acknowledge(void *session);

/* conversions.c */

/* Frees those that nobody else refers to, or all. */
void conversions_sweep(struct host *host, bool drops_all);

/* destinations.c */

void temporaries_release(struct session *session, bool may_return);

/* unsettled.c */

void settlements_end(struct session_transaction *transaction, bool is_committed);
void unsettled_forget_all(struct session *session);
