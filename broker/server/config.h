/* A broker's configuration. docs/configuration.md describes each option. */
#pragma once

#include "broker/bridge/settings.h"
#include "broker/gateway/gateway.h"
#include "broker/server/mode_config.h"
#include "broker/server/policies.h"
#include "common/program.h"
#include "replication/replica.h"

struct broker_config {
    struct program_options common;
    char admin_password_file[OPTION_TEXT_MAX];
    char admin_password[SECRET_SIZE_MAX + 1]; /* from that file; else empty */
    char name[LABEL_MAX + 1];
    char group[LABEL_MAX + 1];
    struct address_list nameservers;
    uint16_t port;
    uint16_t replication_port;
    uint16_t openwire_port;
    char multicast[LABEL_MAX + 1];
    struct address_list multicast_address;
    uint16_t amqp_port;
    char amqp_virtual_hosts[OPTION_TEXT_MAX];
    uint64_t amqp_heartbeat_ms;
    uint64_t amqp_short_heartbeat_ms;
    uint16_t stomp_port;
    char websocket_origins[OPTION_TEXT_MAX];
    uint16_t rocketmq_port;
    uint64_t rocketmq_client_timeout_ms;
    uint64_t rocketmq_check_interval_ms;
    uint16_t http_port;
    char http_names[OPTION_TEXT_MAX];
    char advertise[HOST_MAX + 1];
    uint16_t advertise_port;
    uint16_t advertise_replication_port;
    uint16_t advertise_openwire_port;
    uint16_t advertise_rocketmq_port;
    uint16_t advertise_http_port;
    char group_address[HOST_MAX + 1];
    char keepalived_file[OPTION_TEXT_MAX];
    struct network_list proxies;
    bool passes_clients_on;
    uint64_t min_copies;
    uint64_t max_message_size;
    uint64_t max_connections;
    uint64_t login_timeout_ms;
    uint64_t max_failed_logins;
    uint64_t memory_limit;
    uint64_t segment_size;
    uint64_t journal_retain;
    uint64_t disk_reserve;
    uint64_t client_timeout_ms;
    uint64_t openwire_inactivity_ms;
    uint64_t register_interval_ms;
    uint64_t slave_timeout_ms;
    uint64_t master_timeout_ms;
    uint64_t disk_timeout_ms;
    struct policies policies;
    struct bridge_sections bridges;
    struct mode_config mode;
};

void broker_config_release(struct broker_config *config);
/* Lowers --max-connections, as clients must never take the descriptors that the journal needs. */
void broker_fit_connections(struct broker_config *config, uint64_t descriptor_limit);

/* Empty for a lone broker. */
const char *broker_group(const struct broker_config *config);
/* It borrows from `config`. */
struct replica_config broker_replica_config(const struct broker_config *config);

/* Likewise. `host` may be NULL. */
struct gateway_config broker_gateway_config(const struct broker_config *config, struct host *host);

extern const struct program broker_program;
