#include "broker/server/multicast.h"

#include "broker/session/host.h"
#include "common/memory.h"

#include <arpa/inet.h>
#include <unistd.h>

enum {
    TICK_MS = 50,
    REPEAT_MS = 500, /* a client forgets a broker after ten of these */
};

struct multicast {
    const struct host *host;
    const struct broker_config *config;
    int descriptor;
    struct sockaddr_in target;
    struct timer *timer;
    bool is_announced;
    bool is_failing;
    uint64_t quiet_ms;
};

static void announce(struct multicast *multicast, bool is_alive)
{
    const struct broker_config *config = multicast->config;
    struct address openwire = address_of(config->advertise, config->advertise_openwire_port);
    char address[ADDRESS_TEXT_MAX];
    char packet[2 * LABEL_MAX + 2 * ADDRESS_TEXT_MAX];
    int size =
        snprintf(packet, sizeof packet, "%s.ActiveMQ-4.%s.%%%s%%%s://%s", config->multicast,
                 is_alive ? "alive" : "dead", config->name,
                 config->common.tls_cert[0] != '\0' ? "ssl" : "tcp", address_format(address, &openwire));
    struct error err;
    bool fails = sendto(multicast->descriptor, packet, (size_t)size, 0,
                        (const struct sockaddr *)&multicast->target, sizeof multicast->target) < 0 &&
                 error_from_errno(&err, "cannot announce this broker by multicast") != 0;
    if (fails && !multicast->is_failing)
        log_warning("%s", err.text);
    multicast->is_failing = fails;
    multicast->is_announced = is_alive;
    multicast->quiet_ms = 0;
}

static void tick(void *arg)
{
    struct multicast *multicast = arg;
    bool serves = multicast->host->core != NULL && !multicast->host->is_draining;
    timer_start(multicast->timer, TICK_MS);
    multicast->quiet_ms += TICK_MS;
    if (serves != multicast->is_announced || (serves && multicast->quiet_ms >= REPEAT_MS))
        announce(multicast, serves);
}

int multicast_open(struct multicast **result, struct broker *broker, const struct broker_config *config,
                   struct error *err)
{
    const struct address *target = &config->multicast_address.items[0];
    struct in_addr own;
    int descriptor = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return error_from_errno(err, "--multicast");
    /* A broker on loopback must not send through another interface. */
    if (inet_pton(AF_INET, config->common.host, &own) != 1 ||
        setsockopt(descriptor, IPPROTO_IP, IP_MULTICAST_IF, &own, sizeof own) != 0) {
        close(descriptor);
        return error_set(err, ERR_INVALID,
                         "--multicast needs an IPv4 address of this machine, or 0.0.0.0, as --host");
    }
    struct multicast *multicast = NEW(struct multicast);
    *multicast = (struct multicast){broker_host(broker), config, descriptor,
                                    .target = {.sin_family = AF_INET, .sin_port = htons(target->port)}};
    inet_pton(AF_INET, target->host, &multicast->target.sin_addr);
    multicast->timer = timer_new(multicast->host->loop, tick, multicast);
    timer_start(multicast->timer, TICK_MS);
    *result = multicast;
    return 0;
}

void multicast_close(struct multicast *multicast)
{
    if (multicast == NULL)
        return;
    if (multicast->is_announced)
        announce(multicast, false);
    timer_free(multicast->timer);
    close(multicast->descriptor);
    free(multicast);
}
