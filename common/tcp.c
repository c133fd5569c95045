#include "common/tcp.h"

#include "common/units.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

int tcp_look_up(const struct address *address, int flags, struct addrinfo **found)
{
    char port[UNITS_TEXT_MAX];
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = flags | AI_NUMERICSERV};
    return getaddrinfo(address->host, units_format_count(port, address->port), &hints, found);
}

/* Takes the first address from `*next` on that is of the family, or that is not. */
static void take_target(struct tcp_targets *targets, const struct addrinfo **next, int family, bool is_of_it)
{
    while (*next != NULL && ((*next)->ai_family == family) != is_of_it)
        *next = (*next)->ai_next;
    if (*next == NULL)
        return;
    if (targets->count < TCP_TARGETS_MAX && (*next)->ai_addrlen <= sizeof targets->items[0])
        memcpy(&targets->items[targets->count++], (*next)->ai_addr, (*next)->ai_addrlen);
    *next = (*next)->ai_next;
}

int tcp_find_targets(const struct address *address, int flags, struct tcp_targets *targets)
{
    struct addrinfo *found = NULL;
    memset(targets, 0, sizeof *targets);
    int rc = tcp_look_up(address, flags, &found);
    if (rc != 0)
        return rc;
    for (const struct addrinfo *preferred = found, *other = found; preferred != NULL || other != NULL;) {
        take_target(targets, &preferred, found->ai_family, true);
        take_target(targets, &other, found->ai_family, false);
    }
    freeaddrinfo(found);
    return targets->count > 0 ? 0 : EAI_FAMILY;
}

/* Returns a descriptor, or -1. */
static int start_connecting(const struct sockaddr *target, struct error *err)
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

static int finish_connecting(int descriptor, struct error *err)
{
    int number = 0;
    getsockopt(descriptor, SOL_SOCKET, SO_ERROR, &number, &(socklen_t){sizeof number});
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    errno = number;
    return number == 0 ? 0 : error_from_errno(err, "connect");
}

/* A lone target needs no descriptor but its attempt's. */
static bool has_rivals(const struct tcp_race *race)
{
    return race->targets.count > 1;
}

static int race_watch(struct tcp_race *race, int descriptor, uint32_t events, struct error *err)
{
    struct epoll_event event = {.events = events};
    return epoll_ctl(race->awaited.fd, EPOLL_CTL_ADD, descriptor, &event) == 0
               ? 0
               : error_from_errno(err, "connect");
}

/* Closing alone would leave it in the epoll while a forked child has a copy. */
static void race_drop_attempt(struct tcp_race *race, size_t index)
{
    if (has_rivals(race))
        epoll_ctl(race->awaited.fd, EPOLL_CTL_DEL, race->attempts[index], NULL);
    close(race->attempts[index]);
    race->attempts[index] = -1;
}

/* Passes over targets that fail at once. */
static void race_start_next(struct tcp_race *race, struct error *err)
{
    for (bool is_under_way = false; !is_under_way && race->started < race->targets.count;) {
        size_t index = race->started++;
        int attempt = race->attempts[index] = start_connecting(&race->targets.items[index].any, err);
        if (!has_rivals(race))
            race->awaited = (struct pollfd){attempt, POLLOUT, 0};
        else if (attempt >= 0 && race_watch(race, attempt, EPOLLOUT, err) != 0)
            race_drop_attempt(race, index);
        is_under_way = race->attempts[index] >= 0;
    }
    long wait_ns = race->started < race->targets.count ? TCP_HEAD_START_MS * 1000000L : 0; /* 0 stops it */
    if (has_rivals(race))
        timerfd_settime(race->timer, 0, &(struct itimerspec){.it_value.tv_nsec = wait_ns}, NULL);
}

static bool race_end_if_lost(struct tcp_race *race)
{
    for (size_t i = 0; i < race->started; i++)
        if (race->attempts[i] >= 0)
            return false;
    tcp_race_end(race);
    return true;
}

static int race_prepare_for_rivals(struct tcp_race *race, struct error *err)
{
    race->awaited = (struct pollfd){epoll_create1(EPOLL_CLOEXEC), POLLIN, 0};
    if (race->awaited.fd >= 0)
        race->timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    return race->timer >= 0 ? race_watch(race, race->timer, EPOLLIN, err) : error_from_errno(err, "connect");
}

int tcp_race_start(struct tcp_race *race, const struct tcp_targets *targets, struct error *err)
{
    ASSERT(targets->count > 0);
    *race = (struct tcp_race){.targets = *targets, .timer = -1};
    if (!has_rivals(race) || race_prepare_for_rivals(race, err) == 0)
        race_start_next(race, err);
    return race_end_if_lost(race) ? ERR_IO : 0;
}

static bool is_ready(int descriptor, short events)
{
    return descriptor >= 0 && poll(&(struct pollfd){descriptor, events, 0}, 1, 0) > 0;
}

int tcp_race_advance(struct tcp_race *race, int *descriptor, struct error *err)
{
    bool is_next_due = is_ready(race->timer, POLLIN);
    for (size_t i = 0; i < race->started; i++) {
        if (!is_ready(race->attempts[i], POLLOUT))
            continue;
        if (finish_connecting(race->attempts[i], err) == 0) {
            *descriptor = race->attempts[i];
            race->attempts[i] = -1;
            tcp_race_end(race);
            return 0;
        }
        race_drop_attempt(race, i);
        is_next_due = true;
    }
    if (is_next_due)
        race_start_next(race, err);
    return race_end_if_lost(race) ? ERR_IO : ERR_BUSY;
}

void tcp_race_end(struct tcp_race *race)
{
    for (size_t i = 0; i < race->started; i++)
        if (race->attempts[i] >= 0)
            close(race->attempts[i]);
    if (has_rivals(race) && race->timer >= 0)
        close(race->timer);
    if (has_rivals(race) && race->awaited.fd >= 0)
        close(race->awaited.fd);
    *race = (struct tcp_race){0};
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
