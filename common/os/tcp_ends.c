/* The addresses of a connection, and how its far end is told that it is gone. */
#include "common/os/internal.h"

#include <errno.h>
#include <unistd.h>

bool sockaddr_read(const struct sockaddr_storage *from, struct ip *ip, uint16_t *port)
{
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    memcpy(&v4, from, sizeof v4);
    memcpy(&v6, from, sizeof v6);
    bool is_v4 = from->ss_family == AF_INET;
    *ip = is_v4 ? ip_of(&v4.sin_addr, sizeof v4.sin_addr) : ip_of(&v6.sin6_addr, sizeof v6.sin6_addr);
    *port = ntohs(is_v4 ? v4.sin_port : v6.sin6_port);
    return is_v4 || from->ss_family == AF_INET6;
}

bool socket_ends(const struct socket *socket, struct tcp_ends *ends)
{
    struct sockaddr_storage local = {0};
    struct sockaddr_storage remote = {0};
    return getsockname(socket->descriptor, (struct sockaddr *)&local, &(socklen_t){sizeof local}) == 0 &&
           getpeername(socket->descriptor, (struct sockaddr *)&remote, &(socklen_t){sizeof remote}) == 0 &&
           sockaddr_read(&local, &ends->local, &ends->local_port) &&
           sockaddr_read(&remote, &ends->remote, &ends->remote_port);
}

/* NULL if it is no address. */
static struct addrinfo *resolve(struct ip ip, uint16_t port)
{
    struct address address = ip_with_port(ip, port);
    struct addrinfo *found;
    address_look_up(&address, AI_NUMERICHOST, &found, ERROR_IGNORED);
    return found;
}

static bool send_syn(const struct addrinfo *local, const struct addrinfo *remote)
{
    int descriptor = socket(local->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return true;
    setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    setsockopt(descriptor, SOL_SOCKET, SO_REUSEPORT, &(int){1}, sizeof(int));
    bool is_bound = bind(descriptor, local->ai_addr, local->ai_addrlen) == 0;
    bool has_address = is_bound || errno != EADDRNOTAVAIL;
    /* It fails, as it should, if the client has made a new connection with the same ends. */
    if (is_bound)
        (void)connect(descriptor, remote->ai_addr, remote->ai_addrlen);
    close(descriptor);
    return has_address;
}

bool socket_tickle(const struct tcp_ends *ends)
{
    struct addrinfo *local = resolve(ends->local, ends->local_port);
    struct addrinfo *remote = resolve(ends->remote, ends->remote_port);
    bool has_address = local == NULL || remote == NULL || send_syn(local, remote);
    if (local != NULL)
        freeaddrinfo(local);
    if (remote != NULL)
        freeaddrinfo(remote);
    return has_address;
}
