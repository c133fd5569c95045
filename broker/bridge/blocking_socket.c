#include "broker/bridge/blocking_socket.h"

#include "common/tls.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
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

static int connect_to(struct blocking_socket *sock, const struct addrinfo *target, struct error *err)
{
    int on = 1;
    int number = 0;
    blocking_socket_close(sock);
    sock->descriptor = socket(target->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (sock->descriptor < 0 ||
        (connect(sock->descriptor, target->ai_addr, target->ai_addrlen) != 0 && errno != EINPROGRESS))
        return error_from_errno(err, "connect");
    int rc = wait_for(sock, POLLOUT, err);
    setsockopt(sock->descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    getsockopt(sock->descriptor, SOL_SOCKET, SO_ERROR, &number, &(socklen_t){sizeof number});
    errno = number;
    return number != 0 ? error_from_errno(err, "connect") : rc;
}

static int dial(struct blocking_socket *sock, const struct address *address, struct error *err)
{
    char port[sizeof "65535"];
    struct addrinfo *found;
    snprintf(port, sizeof port, "%u", address->port);
    int rc = getaddrinfo(address->host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (rc != 0)
        return error_set(err, ERR_IO, "cannot find host %s: %s", address->host, gai_strerror(rc));
    rc = ERR_IO;
    for (const struct addrinfo *each = found; rc != 0 && each != NULL; each = each->ai_next)
        rc = connect_to(sock, each, err);
    freeaddrinfo(found);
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

static int count_moved(ssize_t result, const char *verb, size_t *done, struct error *err)
{
    *done = result > 0 ? (size_t)result : 0;
    return result < 0 && errno != EAGAIN && errno != EINTR ? error_from_errno(err, "%s", verb) : 0;
}

static int read_some(struct blocking_socket *sock, uint8_t *space, size_t *done, struct error *err)
{
    if (sock->tls != NULL)
        return tls_read(sock->tls, space, READ_SIZE, done, err);
    ssize_t result = recv(sock->descriptor, space, READ_SIZE, 0);
    return result == 0 ? error_set(err, ERR_NOT_FOUND, "the peer closed the connection")
                       : count_moved(result, "read", done, err);
}

int blocking_socket_read(struct blocking_socket *sock, struct buffer *input, uint64_t wait_ms,
                         struct error *err)
{
    size_t done = 0;
    if (!becomes_ready(sock, POLLIN, wait_ms))
        return ERR_BUSY;
    int rc = read_some(sock, buffer_reserve(input, READ_SIZE), &done, err);
    input->size += done;
    return rc;
}

int blocking_socket_write(struct blocking_socket *sock, struct bytes data, struct error *err)
{
    int rc = 0;
    while (rc == 0 && data.size > 0) {
        size_t done = 0;
        rc = sock->tls != NULL
                 ? tls_write(sock->tls, &(struct iovec){(void *)data.data, data.size}, 1, &done, err)
                 : count_moved(send(sock->descriptor, data.data, data.size, MSG_NOSIGNAL), "write", &done,
                               err);
        data = (struct bytes){data.data + done, data.size - done};
        if (rc == 0 && done == 0)
            rc = wait_for(sock, POLLOUT, err);
    }
    return rc;
}
