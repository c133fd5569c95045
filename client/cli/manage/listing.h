/* A list from the API, as a table for people or as JSON. */
#pragma once

#include "client/cli/cli.h"

enum {
    LISTING_COLUMNS_MAX = 8
};

struct listing {
    struct api_list list;
    const char *columns[LISTING_COLUMNS_MAX][2]; /* a heading and a key. A key that ends in _ms is a time */
};

struct listing_config {
    struct invocation cli;
    const struct listing *listing;
    char match[OPTION_TEXT_MAX];
};

/* A command's `run`, for a listing_config: fetches from every group, and prints. */
int listing_run(void *config);
void listing_print_table(const struct listing *listing, const json_t *rows);
