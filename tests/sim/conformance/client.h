/* A client of any protocol, as a scenario uses it. Each call that waits fails the run if nothing comes. */
#pragma once

#include "tests/sim/conformance/driver.h"

/* Starts the clients' machine. */
void sim_clients_start(const struct driver *driver);

/* These only send their request. */
struct sim_client *sim_client_dial(const struct machine *broker, bool is_transacted);
/* As a client whose connection has ended. */
struct sim_client *sim_client_redial(const struct machine *broker, const struct sim_client *former);
void sim_client_send(struct sim_client *client, unsigned number);
void sim_client_acknowledge(struct sim_client *client, unsigned number);
void sim_client_commit(struct sim_client *client);
/* Without a farewell. */
void sim_client_close(struct sim_client *client);

/* These two return ANSWER_PENDING if the connection ends first. The second is for the newest send. */
enum answer sim_client_await_answer(struct sim_client *client);
enum answer sim_client_await_confirm(struct sim_client *client);
const struct sim_delivery *sim_client_await_delivery(struct sim_client *client, unsigned number);
void sim_client_await_end(struct sim_client *client);

/* These wait for a yes. */
struct sim_client *sim_client_connect(const struct machine *broker, bool is_transacted);
void sim_client_subscribe(struct sim_client *client);
void sim_client_store(struct sim_client *client, unsigned number);

/* NULL if it has not come. */
const struct sim_delivery *sim_client_find_delivery(const struct sim_client *client, unsigned number);
