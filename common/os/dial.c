/* From a host's name to a connected descriptor. */
#include "common/memory.h"
#include "common/os/internal.h"

enum {
    LOOKUPS_MAX = 32,
};

/* An outgoing connection on its way. */
struct dial {
    struct job lookup;
    struct loop *loop;
    struct socket *socket; /* NULL if that was closed during the look-up */
    struct address address;
    struct tcp_targets targets;
    struct tcp_race race; /* the socket borrows its descriptor */
    bool looking;
    struct error failure; /* of the newest attempt */
};

static int describe_lookup(const struct address *address, int result, struct error *err)
{
    return result == 0
               ? 0
               : error_set(err, ERR_IO, "cannot find host %s: %s", address->host, gai_strerror(result));
}

int address_look_up(const struct address *address, int flags, struct addrinfo **found, struct error *err)
{
    *found = NULL;
    return describe_lookup(address, tcp_look_up(address, flags, found), err);
}

static void watch_race(struct socket *socket)
{
    const struct pollfd *awaited = &socket->dial->race.awaited;
    socket->descriptor = awaited->fd;
    socket_wait_for(socket, awaited->events == POLLIN ? EV_READ : EV_WRITE);
}

/* The loop must forget a descriptor before the race closes it. */
static void unwatch_race(struct socket *socket)
{
    socket_wait_for(socket, 0);
    socket->descriptor = -1;
}

static void start_race(struct dial *dial)
{
    if (dial->targets.count > 0 && tcp_race_start(&dial->race, &dial->targets, &dial->failure) == 0)
        watch_race(dial->socket);
    else
        socket_fail(dial->socket, &dial->failure);
}

void dial_advance(struct socket *socket)
{
    struct dial *dial = socket->dial;
    unwatch_race(socket);
    int rc = tcp_race_advance(&dial->race, &socket->descriptor, &dial->failure);
    if (rc == ERR_BUSY) {
        watch_race(socket);
    } else if (rc != 0) {
        socket_fail(socket, &dial->failure);
    } else {
        socket->dial = NULL;
        handshake_as_caller(socket, dial->address.host);
        free(dial);
    }
}

static void run_lookup(void *arg)
{
    struct dial *dial = arg;
    describe_lookup(&dial->address, tcp_find_targets(&dial->address, 0, &dial->targets), &dial->failure);
}

static void finish_lookup(void *arg)
{
    struct dial *dial = arg;
    if (dial->looking)
        dial->loop->lookups--;
    dial->looking = false;
    if (dial->socket != NULL)
        start_race(dial);
    else
        free(dial);
}

struct socket *socket_connect(struct loop *loop, const struct address *address)
{
    struct socket *socket = socket_new(loop, -1, address);
    struct dial *dial = NEW(struct dial);
    socket->dial = dial;
    dial->socket = socket;
    dial->address = *address;
    if (tcp_find_targets(address, AI_NUMERICHOST, &dial->targets) == 0) {
        finish_lookup(dial);
    } else if (loop->lookups == LOOKUPS_MAX) {
        error_format(&dial->failure, "cannot find host %s: name look-ups are not being answered",
                     address->host);
        finish_lookup(dial);
    } else {
        if (loop->resolver == NULL)
            loop->resolver = worker_new(loop, "resolver");
        dial->looking = true;
        dial->loop = loop;
        loop->lookups++;
        dial->lookup = (struct job){.run = run_lookup, .done = finish_lookup, .arg = dial};
        worker_submit(loop->resolver, &dial->lookup);
    }
    return socket;
}

void dial_abandon(struct dial *dial)
{
    if (dial->looking) {
        dial->socket = NULL;
        return;
    }
    unwatch_race(dial->socket);
    tcp_race_end(&dial->race);
    free(dial);
}
