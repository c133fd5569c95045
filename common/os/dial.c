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
    struct addrinfo *found;
    const struct addrinfo *next;
    bool looking;
    struct error failure; /* of the newest attempt */
};

int address_look_up(const struct address *address, int flags, struct addrinfo **found, struct error *err)
{
    int rc = tcp_look_up(address, flags, found);
    if (rc == 0)
        return 0;
    *found = NULL;
    return error_set(err, ERR_IO, "cannot find host %s: %s", address->host, gai_strerror(rc));
}

static void dial_free(struct dial *dial)
{
    if (dial->found != NULL)
        freeaddrinfo(dial->found);
    free(dial);
}

static void dial_next(struct socket *socket)
{
    struct dial *dial = socket->dial;
    socket_drop_descriptor(socket);
    for (; dial->next != NULL && socket->descriptor < 0; dial->next = dial->next->ai_next)
        socket->descriptor = tcp_start_connecting(dial->next->ai_addr, &dial->failure);
    if (socket->descriptor < 0)
        socket_fail(socket, &dial->failure);
    else
        socket_wait_for(socket, EV_WRITE);
}

void dial_advance(struct socket *socket)
{
    struct dial *dial = socket->dial;
    if (tcp_finish_connecting(socket->descriptor, &dial->failure) != 0) {
        dial_next(socket);
        return;
    }
    socket->dial = NULL;
    handshake_as_caller(socket, dial->address.host);
    dial_free(dial);
}

static void run_lookup(void *arg)
{
    struct dial *dial = arg;
    address_look_up(&dial->address, 0, &dial->found, &dial->failure);
}

static void finish_lookup(void *arg)
{
    struct dial *dial = arg;
    if (dial->looking)
        dial->loop->lookups--;
    dial->looking = false;
    dial->next = dial->found;
    if (dial->socket != NULL)
        dial_next(dial->socket);
    else
        dial_free(dial);
}

struct socket *socket_connect(struct loop *loop, const struct address *address)
{
    struct socket *socket = socket_new(loop, -1, address);
    struct dial *dial = NEW(struct dial);
    socket->dial = dial;
    dial->socket = socket;
    dial->address = *address;
    if (address_look_up(address, AI_NUMERICHOST, &dial->found, &dial->failure) == 0) {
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
    if (dial->looking)
        dial->socket = NULL;
    else
        dial_free(dial);
}
