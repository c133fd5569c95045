/* Finds a broker of the far group that is worth a call: the next of those that are given, or the master, by a
 * master_search on the loop. */
#pragma once

#include "broker/bridge/settings.h"
#include "proto/channel.h"
#include "proto/master_search.h"

struct finder_query {
    struct finder *finder;
    struct contact *nameserver;
    struct channel *channel; /* NULL once it has ended */
};

/* It lives inside its owner, who sets the first four fields. */
struct finder {
    struct loop *loop;
    const struct bridge_settings *settings;
    /* With an address, or with NULL and why not. It may be called from finder_start. */
    void (*done)(void *arg, const struct address *address, const char *why);
    void *arg;

    size_t turn; /* among the given brokers */
    struct master_search search;
    struct finder_query queries[ADDRESS_LIST_MAX];
    struct timer *timer;
};

void finder_start(struct finder *finder);
/* `done` is not called after all. Frees what it holds. */
void finder_cancel(struct finder *finder);
