/* A client's connection to one broker group: it keeps the heartbeat, finds each next master, and repeats
 * there what has no answer. All functions need the client's lock. */
#pragma once

#include "client/library/connection/request_queue.h"
#include "client/library/connection/search.h"

enum {
    CONNECTION_TICK_MS = 50 /* between two steps, at the most */
};

/* What the name servers say of a group. It stays until the client is closed. */
struct broker_group {
    char name[LABEL_MAX + 1];
    uint64_t hash; /* of the name */
    uint64_t founded_ms;
    bool is_serving;
    bool is_draining;
    bool is_removed;
    bool is_marked;                /* scratch */
    struct connection *connection; /* NULL until it is needed */
};

enum connection_state {
    CONNECTION_SEARCHING,
    CONNECTION_RESUMING, /* welcomed; requests wait until the consumers have their messages back */
    CONNECTION_READY,
};

struct connection {
    struct connection_pool *pool;
    size_t index;               /* among the client's connections */
    struct broker_group *group; /* NULL unless the client follows the routes */
    enum connection_state state;
    struct outcome outage; /* from the time-out, or the group's removal, to the next master; requests fail */
    struct frame_socket socket; /* to the master; its reading side belongs to the I/O thread */
    size_t max_message_size;
    struct search search;
    struct request_queue requests;
    size_t subscription_count; /* of consumers that want messages from it */
    size_t resuming_count;     /* of subscriptions that wait for their Subscribed */
    bool is_welcomed;          /* ever */
    bool was_promising;        /* at the last step */
    uint64_t heartbeat_ms;
    uint64_t connected_ms; /* since the pool last collected it */

    /* By the pool's clock. */
    uint64_t opened_ms;
    uint64_t heard_ms;  /* when the master last sent anything */
    uint64_t spoken_ms; /* when it was last sent anything */
    uint64_t served_ms; /* when it last answered, or was there and owed nothing */
    uint64_t bytes_read;
    uint64_t bytes_written;

    /* These belong to the I/O thread: what came of reading the socket without the lock. */
    int read_rc;
    struct error read_error;
};

/* Adds a connection to the client. An empty `group` leaves the choice to the search. NULL, with the last
 * error set, if it cannot. */
struct connection *connection_open(struct connection_pool *pool, const char *group);
/* After the I/O thread has ended, and without the lock: the first, then the second, which frees it. */
void connection_say_goodbye(struct connection *connection);
void connection_close(struct connection *connection, uint64_t deadline_ms);

static inline bool connection_is_connected(const struct connection *connection)
{
    return connection->state != CONNECTION_SEARCHING;
}

/* It has a master that is being heard from. */
bool connection_is_served(const struct connection *connection);
/* It is served, or has just been opened for a group that is said to have a master. */
bool connection_is_promising(const struct connection *connection);
bool connection_is_removed(const struct connection *connection);
/* Puts its group before the text, unless the application has chosen that. */
void connection_name_group(const struct connection *connection, struct error *cause);
/* Its window has no room for a send. */
bool connection_is_full(const struct connection *connection);

/* Whether any request up to this number lacks its outcome. */
static inline bool connection_owes(const struct connection *connection, uint64_t number)
{
    return !list_is_empty(&connection->requests.pending) &&
           request_of(connection->requests.pending.next)->number <= number;
}

/* Sees to it that the request queue is written: at once if `urgent` or a batch is full, else within about a
 * millisecond, so that a run of calls shares one system call. */
void connection_push(struct connection *connection, bool urgent);

/* An urgent push, before waiting for settlements too, which the broker otherwise takes its time over. */
void connection_hurry(struct connection *connection);

/* Writes the request queue, and waits for the outcome of the request that has just been added. */
tq_status connection_await(struct connection *connection, struct request *request);

/* Waits until all its requests up to this number have their outcomes. */
void connection_await_through(struct connection *connection, uint64_t number);

/* For the I/O thread. */

/* Acts on what has been read, and on the time. True if anything was written since the last call. */
bool connection_step(struct connection *connection);
uint64_t connection_retry_pause_ms(const struct connection *connection);
/* Drops the connection and the search, and ends all requests with this failure. */
void connection_give_up(struct connection *connection, const struct outcome *failure);
