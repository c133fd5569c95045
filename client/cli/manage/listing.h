/* A list from the API, as a table for people or as JSON. */
#pragma once

#include "client/cli/manage/api.h"

enum {
    LISTING_COLUMNS_MAX = 8
};

struct listing {
    const char *key; /* of the list in its answers */
    bool is_paged;
    const char *columns[LISTING_COLUMNS_MAX][2]; /* a heading and a key. A key that ends in _ms is a time */
    const char *route;                           /* NULL if it is the key */
};

extern const struct listing stream_listing;
extern const struct listing consumer_group_listing;

/* Adds one group's rows, each with its `group` if there are several. `filter` is NULL, or a parameter's name
 * and value. Returns an exit code, or API_ABSENT if the filter names a destination that the group lacks. */
int listing_fetch(struct api *api, const struct listing *listing, const char *const filter[2], json_t *rows);
void listing_print_table(const struct listing *listing, const json_t *rows);

/* Fetches from every group, and prints. Returns an exit code. `match` may be NULL. */
int listing_print(struct api *api, const struct listing *listing, const char *match);
