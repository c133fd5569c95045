/* What a listener needs of a client, beyond tandemq.h. None of these is called under the client's lock. */
#pragma once

#include <tandemq.h>

/* The halves of tq_client_open. Whatever the second returns, the client is left for tq_client_close. */
tq_status client_start(const tq_options *options, tq_client **started);
tq_status client_wait_for_welcome(tq_client *client);

/* Ends the client for good, with every call that waits on it. */
void client_abandon(tq_client *client);

/* It rises with each send. */
uint64_t client_last_send(tq_client *client);

/* As tq_flush, without waiting for settlements that no send follows in their group. */
tq_status client_flush_sends(tq_client *client);

/* Ties the transaction that has just begun to the group that delivered the message. */
void client_tie_transaction(tq_client *client, const tq_message *message);
