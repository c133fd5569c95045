/* A list from the API, as a table for people or as JSON. */
#pragma once

#include "client/cli/api.h"

enum {
    LISTING_COLUMNS_MAX = 8
};

struct listing {
    const char *route; /* and the key of the list in its answers */
    bool is_paged;
    const char *columns[LISTING_COLUMNS_MAX][2]; /* a heading and a key. A key that ends in _ms is a time */
};

/* Returns an exit code. `match` may be NULL. */
int listing_print(struct api *api, const struct listing *listing, const char *match);
