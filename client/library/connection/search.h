/* The sockets of a master_search, and the Hello with which it greets brokers. It runs on the I/O thread. */
#pragma once

#include "client/library/base/options.h"
#include "client/net/frame_socket.h"
#include "proto/master_search.h"

enum {
    SEARCH_ID_SIZE = 16,
    HEARTBEAT_WANTED_MS = 250,
    SILENCE_MAX_MS = 10000, /* an open connection is given up after this */
};

struct search {
    struct master_search state;
    struct frame_socket sockets[SEARCH_CONTACTS_MAX]; /* by contact */
    const struct tq_options *options;
    struct ssl_ctx_st *trust; /* NULL: plain */
    uint8_t client_id[SEARCH_ID_SIZE];
    bool resume; /* the id has had a Welcome */
};

enum search_result {
    SEARCH_GOING,
    SEARCH_FOUND,
    SEARCH_FORGOTTEN, /* a master does not know the client id; the search goes on with a fresh one */
    SEARCH_HOPELESS,  /* waiting cannot help */
};

struct search_find {
    struct frame_socket socket; /* SEARCH_FOUND: it has had its Welcome, and now belongs to the caller */
    uint64_t max_message_size;
    uint32_t heartbeat_ms;
    struct outcome failure; /* SEARCH_HOPELESS */
};

/* For a zeroed one. Borrows the options and `trust`. */
int search_init(struct search *search, const struct tq_options *options, struct ssl_ctx_st *trust,
                const char *group, struct error *err);

/* Starts the search if need be, and acts on what polling has found. SEARCH_FOUND stops it. */
enum search_result search_step(struct search *search, const struct search_turn *turn,
                               struct search_find *find);

/* Closes the sockets. What it has learnt is kept. */
void search_stop(struct search *search);

/* False if memory runs out. */
bool search_add_sockets(struct search *search, struct socket_set *set);
