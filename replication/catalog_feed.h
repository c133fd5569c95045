/* A serving master's catalog, as the name servers are to get it. Destinations stand in the order of their
 * last change and each name server has a place in that order, so one walk gives first the whole and then the
 * changes. It holds what the core holds, and what has gone until every connected name server is told. */
#pragma once

#include "common/address.h"
#include "proto/cluster.pb-c.h"

struct catalog_feed;

struct catalog_feed *catalog_feed_new(void);
void catalog_feed_free(struct catalog_feed *feed);

/* Empties it. Nothing is read while the epoch is 0; otherwise it must be filled before the next read. */
void catalog_feed_reset(struct catalog_feed *feed, uint64_t epoch);
void catalog_feed_set(struct catalog_feed *feed, Cluster__Kind kind, const char *name, bool exists,
                      uint32_t partitions);

/* Whether it has changed since the last call. */
bool catalog_feed_take_news(struct catalog_feed *feed);

/* The next frame for a reader below ADDRESS_LIST_MAX, valid until the next call; NULL if it has all. */
const Cluster__Catalog *catalog_feed_read(struct catalog_feed *feed, size_t reader);
/* Its next read begins the whole catalog again. */
void catalog_feed_forget_reader(struct catalog_feed *feed, size_t reader);
