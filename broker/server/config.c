#include "broker/server/config.h"

#include "proto/frame.h"
#include "proto/limits.h"
#include "replication/pair.h"

#include <arpa/inet.h>
#include <stdio.h>

#define FIELD(name) offsetof(struct broker_config, name)
#define GIB (1024 * MIB)
#define MINUTE_MS 60000ULL

enum {
    OWN_DESCRIPTORS = 1024 /* the checkpoint's files, the journal, the cluster's links and the HTTP port */
};

/* clang-format off */
static const struct option_spec specs[] = {
    PROGRAM_OPTION_SPECS,
    {"tls-ca", FIELD(common.tls_ca), &option_file, NULL,
     "call name servers and the other broker with TLS, and trust this authority", 0, 0, false},
    {"admin-password-file", FIELD(admin_password_file), &option_file, NULL,
     "the password of the user admin; with it every client must log in", 0, 0, false},
    {"name", FIELD(name), &option_label, NULL,
     "this broker's name (default: its advertised host)", 0, 0, false},
    {"group", FIELD(group), &option_label, "default",
     "the master and slave pair that it belongs to", 0, 0, false},
    {"nameservers", FIELD(nameservers), &option_addresses, NULL,
     "all name servers; without them the broker runs alone", PORT_NAMESERVER, 0, false},
    {"arbiter", FIELD(mode.arbiter), &option_text, "nameservers",
     "who decides which broker is the master: nameservers, or etcd://A,B,C", 0, 0, false},
    {"arbiter-ca", FIELD(mode.arbiter_ca), &option_file, NULL,
     "call etcd with TLS, and trust this authority", 0, 0, false},
    {"arbiter-cert", FIELD(mode.arbiter_cert), &option_file, NULL, "the certificate to show to etcd", 0, 0, false},
    {"arbiter-key", FIELD(mode.arbiter_key), &option_file, NULL, "that certificate's key", 0, 0, false},
    {"arbiter-user", FIELD(mode.arbiter_user), &option_text, NULL, "the user to log in to etcd as", 0, 0, false},
    {"arbiter-password-file", FIELD(mode.arbiter_password_file), &option_file, NULL, "that user's password", 0, 0, false},
    {"database", FIELD(mode.connection), &option_text, NULL,
     "keep the lock and the second copy at postgresql://USER@HOST/DATABASE, in place of a slave", 0, 0, false},
    {"database-password-file", FIELD(mode.database_password_file), &option_file, NULL,
     "the password for --database", 0, 0, false},
    {"shared-store", FIELD(mode.shared_store), &option_switch, "false",
     "share --data with other brokers: the one that holds its lock serves", 0, 0, false},
    {"port", FIELD(port), &option_port, "7650",
     "port for native clients and the tandemq command, or off", 0, 0, false},
    {"replication-port", FIELD(replication_port), &option_port, "7651",
     "port for the other broker; unused when alone", 0, 0, false},
    {"openwire-port", FIELD(openwire_port), &option_port, "61616",
     "port for ActiveMQ clients, or off", 0, 0, false},
    {"multicast", FIELD(multicast), &option_label, NULL,
     "announce that port to ActiveMQ's multicast discovery, in the group of this name, such as default", 0, 0, false},
    {"multicast-address", FIELD(multicast_address), &option_addresses, "239.255.2.3:6155",
     "where those announcements go", 6155, 0, false},
    {"amqp-port", FIELD(amqp_port), &option_port, "5672",
     "port for RabbitMQ clients, or off", 0, 0, false},
    {"amqp-virtual-hosts", FIELD(amqp_virtual_hosts), &option_text, "/",
     "virtual hosts beside /, with commas between them; * allows any", 0, 0, false},
    {"amqp-heartbeat", FIELD(amqp_heartbeat_ms), &option_duration, "60s",
     "offered to RabbitMQ clients, which leave a silent broker after two such periods", 1000, 60 * MINUTE_MS, false},
    {"amqp-short-heartbeat", FIELD(amqp_short_heartbeat_ms), &option_duration, "1s",
     "offered in its place to the Java client, pika and amqplib, whose silence is borne as long as others'",
     1000, 60 * MINUTE_MS, false},
    {"stomp-port", FIELD(stomp_port), &option_port, "61613",
     "port for STOMP clients, also over WebSocket, or off", 0, 0, false},
    {"websocket-origins", FIELD(websocket_origins), &option_text, NULL,
     "web pages that may connect beside those on loopback, as https://A,https://B; * allows any", 0, 0, false},
    {"rocketmq-port", FIELD(rocketmq_port), &option_port, "10911",
     "port for RocketMQ clients, or off", 0, 0, false},
    {"rocketmq-client-timeout", FIELD(rocketmq_client_timeout_ms), &option_duration, "2min",
     "silence after which a RocketMQ client leaves its groups", 1000, 60 * MINUTE_MS, false},
    {"rocketmq-check-interval", FIELD(rocketmq_check_interval_ms), &option_duration, "30s",
     "between two questions to a RocketMQ producer about a transaction", 100, 60 * MINUTE_MS, false},
    {"http-port", FIELD(http_port), &option_port, "8161",
     "port for the console, the API, metrics and health checks, or off", 0, 0, false},
    {"http-names", FIELD(http_names), &option_text, NULL,
     "further host names that the console and the API may be reached by, with commas between them", 0, 0, false},
    {"advertise", FIELD(advertise), &option_host, NULL,
     "host that others reach this broker at (default: --host)", 0, 0, false},
    {"advertise-port", FIELD(advertise_port), &option_port, NULL,
     "port that clients reach (default: --port)", 0, 0, false},
    {"advertise-replication-port", FIELD(advertise_replication_port), &option_port, NULL,
     "port that the other broker reaches (default: --replication-port)", 0, 0, false},
    {"advertise-openwire-port", FIELD(advertise_openwire_port), &option_port, NULL,
     "port that ActiveMQ clients reach (default: --openwire-port)", 0, 0, false},
    {"advertise-rocketmq-port", FIELD(advertise_rocketmq_port), &option_port, NULL,
     "port that RocketMQ clients reach (default: --rocketmq-port)", 0, 0, false},
    {"advertise-http-port", FIELD(advertise_http_port), &option_port, NULL,
     "port that the tandemq command reaches the API at (default: --http-port)", 0, 0, false},
    {"group-address", FIELD(group_address), &option_host, NULL,
     "one address that leads to the group's brokers; name servers give it to clients", 0, 0, false},
    {"keepalived-file", FIELD(keepalived_file), &option_file, NULL,
     "write this broker's rank there, by which keepalived moves --group-address to the master", 0, 0, false},
    {"proxy-protocol-from", FIELD(proxies), &option_networks, NULL,
     "load balancers whose connections begin with a PROXY header that names the client", 0, 0, false},
    {"pass-clients-on", FIELD(passes_clients_on), &option_switch, "true",
     "while this broker does not serve, pass its clients on to the master; else refuse them", 0, 0, false},
    {"min-copies", FIELD(min_copies), &option_count, "1",
     "disks that a write must reach: 1 goes on without a slave, 2 does not", 1, 2, false},
    {"max-message-size", FIELD(max_message_size), &option_size, "64MiB",
     "largest message, with its properties", 1, MESSAGE_SIZE_CEILING, false},
    {"max-connections", FIELD(max_connections), &option_count, "16384",
     "client connections at once", 1, 65536, false},
    {"login-timeout", FIELD(login_timeout_ms), &option_duration, "30s",
     "time in which a connection must log in, where logins are needed", 300, 60 * MINUTE_MS, false},
    {"max-failed-logins", FIELD(max_failed_logins), &option_count, "10",
     "in a minute, for one user name from one host; further tries are refused unchecked", 1, 1000000, false},
    {"memory-limit", FIELD(memory_limit), &option_size, "256MiB",
     "memory for messages; a backlog beyond it lives on disk", 1 * MIB, 64 * GIB, false},
    {"segment-size", FIELD(segment_size), &option_size, "32MiB",
     "size of a journal file", 64 * KIB, 1 * GIB, false},
    {"journal-retain", FIELD(journal_retain), &option_size, "256MiB",
     "old journal kept so that a returning slave needs no snapshot", 0, 1024 * GIB, false},
    {"disk-reserve", FIELD(disk_reserve), &option_size, "256MiB",
     "free space below which sends are refused", 1 * MIB, 1024 * GIB, false},
    {"client-timeout", FIELD(client_timeout_ms), &option_duration, "10s",
     "silence after which a client is removed", 300, 60 * MINUTE_MS, false},
    {"openwire-inactivity", FIELD(openwire_inactivity_ms), &option_duration, "3s",
     "an ActiveMQ client leaves a silent broker after one to two such periods", 1000, 60 * MINUTE_MS, false},
    {"register-interval", FIELD(register_interval_ms), &option_duration, "5s",
     "between registrations; one expires after three", 100, 10 * MINUTE_MS, false},
    {"slave-timeout", FIELD(slave_timeout_ms), &option_duration, "700ms",
     "silence after which a master drops its slave", 200, 10 * MINUTE_MS, false},
    {"master-timeout", FIELD(master_timeout_ms), &option_duration, "1200ms",
     "silence after which a slave takes over", 300, 10 * MINUTE_MS, false},
    {"disk-timeout", FIELD(disk_timeout_ms), &option_duration, "5s",
     "a journal write this slow, or a loop that stands still this long, leaves the work to the other broker",
     200, 60 * MINUTE_MS, false},
};
/* clang-format on */

void broker_config_release(struct broker_config *config)
{
    policies_release(&config->policies);
    bridge_sections_release(&config->bridges);
}

void broker_fit_connections(struct broker_config *config, uint64_t descriptor_limit)
{
    uint64_t most = descriptor_limit > 2 * (uint64_t)OWN_DESCRIPTORS ? descriptor_limit - OWN_DESCRIPTORS
                                                                     : descriptor_limit / 3;
    config->max_connections = MINIMUM(config->max_connections, most);
}

const char *broker_group(const struct broker_config *config)
{
    return config->nameservers.count > 0 || mode_uses_storage(&config->mode) ? config->group : "";
}

struct replica_config broker_replica_config(const struct broker_config *config)
{
    mode_open_fn *built_in = config->nameservers.count > 0 ? pair_open : standalone_open;
    return (struct replica_config){
        .name = config->name,
        .group = config->group,
        .open_mode = config->mode.open != NULL ? config->mode.open : built_in,
        .mode_config = config->mode.open_arg,
        .listen = address_of(config->common.host, config->replication_port),
        .advertised = address_of(config->advertise, config->advertise_replication_port),
        .client_port = config->port != 0 ? config->advertise_port : 0,
        .openwire_port = config->openwire_port != 0 ? config->advertise_openwire_port : 0,
        .rocketmq_port = config->rocketmq_port != 0 ? config->advertise_rocketmq_port : 0,
        .http_port = config->http_port != 0 ? config->advertise_http_port : 0,
        .group_host = config->group_address,
        .nameservers = &config->nameservers,
        .secrets = &config->common.secrets,
        .min_copies = config->min_copies,
        .register_interval_ms = config->register_interval_ms,
        .slave_timeout_ms = config->slave_timeout_ms,
        .master_timeout_ms = config->master_timeout_ms,
        .disk_timeout_ms = config->disk_timeout_ms,
    };
}

struct gateway_config broker_gateway_config(const struct broker_config *config, struct host *host)
{
    return (struct gateway_config){
        .host = host,
        .group = config->group,
        .secrets = &config->common.secrets,
        .listen = config->common.host,
        .floating = config->keepalived_file[0] != '\0' ? config->group_address : "",
        .proxies = &config->proxies,
        .master_timeout_ms = config->master_timeout_ms,
        .max_connections = config->max_connections,
        .passes_clients_on = config->passes_clients_on && config->nameservers.count > 0,
    };
}

static void fill_in(struct broker_config *config)
{
    if (config->advertise[0] == '\0')
        TEXT_COPY(config->advertise, config->common.host);
    if (config->advertise_port == 0)
        config->advertise_port = config->port;
    if (config->advertise_replication_port == 0)
        config->advertise_replication_port = config->replication_port;
    if (config->advertise_openwire_port == 0)
        config->advertise_openwire_port = config->openwire_port;
    if (config->advertise_rocketmq_port == 0)
        config->advertise_rocketmq_port = config->rocketmq_port;
    if (config->advertise_http_port == 0)
        config->advertise_http_port = config->http_port;
    if (config->name[0] != '\0')
        return;
    if (config->advertise_port == PORT_NATIVE)
        TEXT_COPY(config->name, config->advertise);
    else
        snprintf(config->name, sizeof config->name, "%.57s:%u", config->advertise, config->advertise_port);
}

/* 0 unless the broker listens on it. */
static uint16_t port_of(const struct broker_config *config, const struct option_spec *spec)
{
    bool is_paired = config->nameservers.count > 0 && !mode_uses_storage(&config->mode);
    if (spec->type != &option_port || text_begins_with(spec->name, "advertise") ||
        (spec->offset == FIELD(replication_port) && !is_paired))
        return 0;
    return *(const uint16_t *)((const char *)config + spec->offset);
}

static int check_ports(const struct broker_config *config, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(specs); i++)
        for (size_t j = 0; j < i && port_of(config, &specs[i]) != 0; j++)
            if (port_of(config, &specs[i]) == port_of(config, &specs[j]))
                return error_set(err, ERR_INVALID, "--%s must be a port of its own, and --%s has it",
                                 specs[i].name, specs[j].name);
    return 0;
}

static int check_multicast(const struct broker_config *config, struct error *err)
{
    const struct address_list *list = &config->multicast_address;
    struct in_addr target;
    if (config->multicast[0] == '\0')
        return 0;
    if (list->count != 1 || inet_pton(AF_INET, list->items[0].host, &target) != 1 ||
        !IN_MULTICAST(ntohl(target.s_addr)))
        return error_set(err, ERR_INVALID, "--multicast-address must be one IPv4 multicast address");
    if (config->openwire_port == 0 || address_is_wildcard(config->advertise))
        return error_set(err, ERR_INVALID,
                         "--multicast needs an --openwire-port, and an address to --advertise");
    return 0;
}

/* Java takes a name with an underscore for no host at all. */
static int check_name_for_clients(const char *option, const char *host, struct error *err)
{
    return strchr(host, '_') == NULL
               ? 0
               : error_set(
                     err, ERR_INVALID,
                     "%s %s has an underscore, which no host name may have and Java clients cannot read; "
                     "give a name without one, or an address",
                     option, host);
}

static int check_group_address(const struct broker_config *config, struct error *err)
{
    struct ip floating;
    struct ip own;
    if (address_is_wildcard(config->group_address))
        return error_set(err, ERR_INVALID, "nobody can connect to --group-address %s", config->group_address);
    if (config->keepalived_file[0] == '\0')
        return check_name_for_clients("--group-address", config->group_address, err);
    if (!ip_parse(&floating, config->group_address))
        return error_set(err, ERR_INVALID, "--keepalived-file needs an IP address as --group-address");
    if (config->nameservers.count == 0 || mode_uses_storage(&config->mode))
        return error_set(err, ERR_INVALID, "--keepalived-file is for a pair");
    if ((ip_parse(&own, config->common.host) && ip_equal(own, floating)) ||
        (ip_parse(&own, config->advertise) && ip_equal(own, floating)))
        return error_set(err, ERR_INVALID,
                         "--group-address moves between the machines, so --host and "
                         "--advertise must be this machine's own");
    if (strcmp(config->common.host, "0.0.0.0") == 0 && strchr(config->group_address, ':') != NULL)
        return error_set(err, ERR_INVALID,
                         "--host 0.0.0.0 does not listen on an IPv6 --group-address; give ::");
    return 0;
}

static int complete_security(struct broker_config *config, struct error *err)
{
    const struct program_options *common = &config->common;
    bool has_password = config->admin_password_file[0] != '\0';
    int rc = has_password ? secret_read(config->admin_password, config->admin_password_file, err) : 0;
    if (rc != 0)
        return error_wrap(err, rc, "--admin-password-file");
    if (config->keepalived_file[0] != '\0' && address_is_loopback(common->host) &&
        !address_is_loopback(config->group_address))
        return error_set(err, ERR_INVALID, "with that --group-address, --host cannot be a loopback address");
    rc = program_need_credential(common, has_password, "--admin-password-file", err);
    if (rc != 0 || config->nameservers.count == 0)
        return rc;
    if (common->tls_cert[0] != '\0' && common->tls_ca[0] == '\0' && !common->tls_optional)
        return error_set(err, ERR_INVALID,
                         "--tls-cert needs --tls-ca, or the brokers could not call each other");
    if (common->tls_cert[0] == '\0' && common->tls_ca[0] != '\0')
        return error_set(err, ERR_INVALID,
                         "--tls-ca needs --tls-cert, or the other broker could not call this one");
    config->common.tls_name = config->advertise;
    return program_need_credential(common, common->secrets.count > 0, "--secret-file", err);
}

static int complete(void *arg, struct error *err)
{
    struct broker_config *config = arg;
    fill_in(config);
    if (config->master_timeout_ms <= config->slave_timeout_ms)
        return error_set(err, ERR_INVALID,
                         "--master-timeout must be longer than --slave-timeout, so that a cut link leaves "
                         "the master in place");
    int rc = mode_config_complete(&config->mode, err);
    if (rc == 0)
        rc = check_ports(config, err);
    if (rc == 0)
        rc = check_multicast(config, err);
    if (rc == 0)
        rc = check_group_address(config, err);
    if (rc == 0 && (config->nameservers.count > 0 || config->multicast[0] != '\0'))
        rc = check_name_for_clients("--advertise", config->advertise, err);
    if (rc == 0)
        rc = complete_security(config, err);
    if (rc == 0)
        rc = bridge_sections_complete(&config->bridges, err);
    if (rc != 0)
        return rc;
    if (mode_uses_storage(&config->mode) && config->min_copies > 1)
        return error_set(err, ERR_INVALID, "--min-copies is for a pair; here every write must reach %s",
                         arbiter_name(config->mode.arbiter_kind));
    if (config->nameservers.count == 0 && config->mode.arbiter_kind == CLUSTER__KEEPER__ETCD)
        return error_set(
            err, ERR_INVALID,
            "--arbiter needs --nameservers too, through which brokers and clients find each other");
    if (config->nameservers.count == 0 && config->min_copies > 1)
        return error_set(err, ERR_INVALID, "--min-copies 2 needs a slave, and so --nameservers");
    if (config->nameservers.count == 0)
        return 0;
    if (config->replication_port == 0)
        return error_set(err, ERR_INVALID,
                         "with --nameservers, --replication-port must be a port of its own");
    if (address_is_wildcard(config->advertise))
        return error_set(err, ERR_INVALID,
                         "others cannot connect to %s: pass --advertise with this machine's address",
                         config->advertise);
    return 0;
}

static int open_section(void *config, const char *name, struct option_section *section, struct error *err)
{
    if (section_is_bridge(name))
        return bridge_sections_open(&((struct broker_config *)config)->bridges, name, section, err);
    return policies_open_section(&((struct broker_config *)config)->policies, name, section, err);
}

static void print_sections(const void *config, FILE *out)
{
    policies_print(&((const struct broker_config *)config)->policies, out);
    bridge_sections_print(&((const struct broker_config *)config)->bridges, out);
}

const struct program broker_program = {
    .name = "tandemq-broker",
    .usage =
        "Usage: tandemq-broker --data DIR [--nameservers A,B,C] [options]\n\n"
        "Stores and delivers messages. Two brokers with the same --group and --nameservers become a master\n"
        "and a slave by themselves. SIGTERM hands over to the slave and stops.",
    .options = {specs, COUNT_OF(specs), .has_config_file = true, .open_section = open_section},
    .complete = complete,
    .print_sections = print_sections,
};
