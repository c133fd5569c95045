#include "common/tcp.h"

#include "common/units.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <unistd.h>

int tcp_look_up(const struct address *address, int flags, struct addrinfo **found)
{
    char port[UNITS_TEXT_MAX];
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = flags | AI_NUMERICSERV};
    return getaddrinfo(address->host, units_format_count(port, address->port), &hints, found);
}

int tcp_start_connecting(const struct sockaddr *target, struct error *err)
{
    socklen_t size = target->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
    int descriptor = socket(target->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor >= 0 && (connect(descriptor, target, size) == 0 || errno == EINPROGRESS))
        return descriptor;
    error_from_errno(err, "connect");
    if (descriptor >= 0)
        close(descriptor);
    return -1;
}

int tcp_finish_connecting(int descriptor, struct error *err)
{
    int number = 0;
    getsockopt(descriptor, SOL_SOCKET, SO_ERROR, &number, &(socklen_t){sizeof number});
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    errno = number;
    return number == 0 ? 0 : error_from_errno(err, "connect");
}

static int count_moved(ssize_t result, const char *verb, size_t *done, struct error *err)
{
    *done = result > 0 ? (size_t)result : 0;
    return result >= 0 || errno == EAGAIN || errno == EINTR ? 0 : error_from_errno(err, "%s", verb);
}

int tcp_read(int descriptor, struct tls *tls, void *data, size_t capacity, size_t *done, struct error *err)
{
    if (tls != NULL)
        return tls_read(tls, data, capacity, done, err);
    ssize_t result = recv(descriptor, data, capacity, 0);
    int rc = count_moved(result, "read", done, err);
    return result == 0 ? error_set(err, ERR_NOT_FOUND, "the peer closed the connection") : rc;
}

int tcp_write(int descriptor, struct tls *tls, const struct iovec *vectors, size_t count, size_t *done,
              struct error *err)
{
    if (tls != NULL)
        return tls_write(tls, vectors, count, done, err);
    struct msghdr message = {.msg_iov = (struct iovec *)vectors, .msg_iovlen = count};
    return count_moved(sendmsg(descriptor, &message, MSG_NOSIGNAL), "write", done, err);
}
