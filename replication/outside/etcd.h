/* The mode of a pair with etcd as its arbiter: the group record is one key, swapped by a transaction on its
 * revision. */
#pragma once

#include "common/text.h"
#include "replication/replica_config.h"

enum {
    ETCD_PREFIX_MAX = 200,
};

/* The texts are empty if they are not given. */
struct etcd_config {
    struct address_list members;
    char prefix[ETCD_PREFIX_MAX + 1]; /* the key is this, a slash and the group's name */
    const char *ca;                   /* turns TLS on */
    const char *certificate;
    const char *key;
    const char *user;
    char password[SECRET_SIZE_MAX + 1];
};

/* Needs curl_load. The mode's configuration is a struct etcd_config. */
mode_open_fn etcd_open;
