#include "broker/bridge/blocking_socket.h"

#include "common/tcp.h"

#include <poll.h>
#include <unistd.h>

#define READ_SIZE (64 * KIB)

static bool becomes_ready(const struct blocking_socket *sock, short events, uint64_t wait_ms)
{
    return poll(&(struct pollfd){sock->descriptor, events, 0}, 1, (int)wait_ms) > 0;
}

static int wait_for(const struct blocking_socket *sock, short events, struct error *err)
{
    return becomes_ready(sock, events, sock->patience_ms) ? 0 : error_set(err, ERR_IO, "it does not answer");
}

static int dial(struct blocking_socket *sock, const struct address *address, struct error *err)
{
    struct tcp_targets targets;
    struct tcp_race race = {0};
    int rc = tcp_find_targets(address, 0, &targets);
    if (rc != 0)
        return error_set(err, ERR_IO, "cannot find host %s: %s", address->host, gai_strerror(rc));
    rc = tcp_race_start(&race, &targets, err) == 0 ? ERR_BUSY : ERR_IO;
    while (rc == ERR_BUSY)
        rc = poll(&race.awaited, 1, (int)sock->patience_ms) > 0
                 ? tcp_race_advance(&race, &sock->descriptor, err)
                 : error_set(err, ERR_IO, "it does not answer");
    tcp_race_end(&race);
    return rc;
}

static int secure(struct blocking_socket *sock, const char *host, const char *authority, struct error *err)
{
    struct ssl_ctx_st *context;
    int rc = tls_context_for_dialing(&context, &(struct tls_files){"", "", authority}, err);
    if (rc != 0)
        return rc;
    rc = tls_open(&sock->tls, context, sock->descriptor, host, err);
    tls_context_free(context);
    for (bool must_write = false; rc == 0 && (rc = tls_shake_hands(sock->tls, &must_write, err)) == ERR_BUSY;)
        rc = wait_for(sock, must_write ? POLLOUT : POLLIN, err);
    return rc;
}

int blocking_socket_open(struct blocking_socket *sock, const struct address *address, const char *authority,
                         uint64_t patience_ms, struct error *err)
{
    *sock = (struct blocking_socket){-1, NULL, patience_ms};
    int rc = dial(sock, address, err);
    return rc != 0 || authority[0] == '\0' ? rc : secure(sock, address->host, authority, err);
}

void blocking_socket_close(struct blocking_socket *sock)
{
    tls_free(sock->tls);
    if (sock->descriptor >= 0)
        close(sock->descriptor);
    sock->tls = NULL;
    sock->descriptor = -1;
}

int blocking_socket_read(struct blocking_socket *sock, struct buffer *input, uint64_t wait_ms,
                         struct error *err)
{
    size_t done = 0;
    if (!becomes_ready(sock, POLLIN, wait_ms))
        return ERR_BUSY;
    int rc = tcp_read(sock->descriptor, sock->tls, buffer_reserve(input, READ_SIZE), READ_SIZE, &done, err);
    input->size += done;
    return rc;
}

int blocking_socket_write(struct blocking_socket *sock, struct bytes data, struct error *err)
{
    int rc = 0;
    while (rc == 0 && data.size > 0) {
        size_t done = 0;
        struct iovec vector = {(void *)data.data, data.size};
        rc = tcp_write(sock->descriptor, sock->tls, &vector, 1, &done, err);
        data = (struct bytes){data.data + done, data.size - done};
        if (rc == 0 && done == 0)
            rc = wait_for(sock, POLLOUT, err);
    }
    return rc;
}
