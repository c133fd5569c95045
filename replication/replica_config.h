/* What a replica is told at its start. The pointers are borrowed. */
#pragma once

#include "common/address.h"
#include "common/secret.h"

struct mode;

/* `base` has what mode.h says the replica gives, all of which outlives the mode. */
typedef int mode_open_fn(struct mode **mode, const struct mode *base, struct error *err);

struct replica_config {
    const char *name;
    const char *group;
    struct address listen;                  /* for replication */
    struct address advertised;              /* the same, as the peer reaches it */
    uint16_t client_port;                   /* as clients reach it, on the advertised host */
    uint16_t openwire_port;                 /* likewise */
    uint16_t rocketmq_port;                 /* likewise */
    uint16_t http_port;                     /* likewise */
    const char *group_host;                 /* that leads to any broker of the group, or empty */
    const struct address_list *nameservers; /* may be empty */
    mode_open_fn *open_mode;
    const void *mode_config; /* as that mode's header says */
    const struct cluster_secrets *secrets;
    uint64_t min_copies;
    uint64_t register_interval_ms;
    uint64_t slave_timeout_ms;
    uint64_t master_timeout_ms;
    uint64_t disk_timeout_ms;
};
