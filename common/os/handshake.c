/* A socket's way from TCP to TLS. Its owner's own deadline bounds that. */
#include "common/os/internal.h"

#include <errno.h>
#include <sys/socket.h>

/* A loop of thread.h uses its owner's contexts, which a reload may replace at any time. */
static pthread_mutex_t contexts_mutex = PTHREAD_MUTEX_INITIALIZER;

static const struct loop_tls *lock_contexts(const struct loop *loop)
{
    pthread_mutex_lock(&contexts_mutex);
    return loop->owner != NULL ? &loop->owner->tls : &loop->tls;
}

static void unlock_contexts(void)
{
    pthread_mutex_unlock(&contexts_mutex);
}

void loop_use_tls(struct loop *loop, const struct loop_tls *tls)
{
    struct loop_tls old = loop->tls;
    lock_contexts(loop);
    loop->tls = *tls;
    unlock_contexts();
    tls_context_free(old.accepting);
    tls_context_free(old.dialing);
}

uint64_t loop_certificate_expiry(const struct loop *loop)
{
    return loop->tls.accepting != NULL ? (uint64_t)tls_context_expiry(loop->tls.accepting) : 0;
}

static void conclude(struct socket *socket, int rc, const struct error *err)
{
    struct loop *loop = socket->loop;
    socket->is_shaking_hands = false;
    if (rc == ERR_DENIED && socket->is_accepted && log_limit_allows(&loop->complaints, clock_ms()))
        log_warning("closing the connection from %s: %s", socket->peer, err->text);
    if (rc != 0)
        socket_fail(socket, err);
    else
        socket_wait_for(socket, socket->wanted);
}

/* The client speaks first in every protocol, and none begins as TLS does. */
static int look_at_first_byte(struct socket *socket, struct error *err)
{
    /* Two alerts, "unexpected message" and "close", by which our own clients tell what is wrong. */
    static const uint8_t refusal[] = {0x15, 3, 3, 0, 2, 2, 10, 0x15, 3, 3, 0, 2, 1, 0};
    uint8_t first = 0;
    ssize_t size = recv(socket->descriptor, &first, 1, MSG_PEEK);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return ERR_BUSY;
    if (size <= 0)
        return error_set(err, ERR_NOT_FOUND, "the peer closed the connection");
    const struct loop_tls *setup = lock_contexts(socket->loop);
    bool is_welcome = first == TLS_FIRST_BYTE || setup->is_optional;
    int rc =
        first == TLS_FIRST_BYTE ? tls_open(&socket->tls, setup->accepting, socket->descriptor, NULL, err) : 0;
    unlock_contexts();
    if (is_welcome)
        return rc;
    send(socket->descriptor, refusal, sizeof refusal, MSG_NOSIGNAL);
    return error_set(err, ERR_DENIED, "it does not speak TLS");
}

void handshake_advance(struct socket *socket)
{
    struct error err;
    bool must_write = false;
    int rc = socket->tls == NULL ? look_at_first_byte(socket, &err) : 0;
    if (socket->tls != NULL)
        rc = tls_shake_hands(socket->tls, &must_write, &err);
    if (rc == ERR_BUSY)
        socket_wait_for(socket, must_write ? EV_WRITE : EV_READ);
    else
        conclude(socket, rc, &err);
}

void handshake_as_caller(struct socket *socket, const char *host)
{
    struct error err;
    struct ssl_ctx_st *context = lock_contexts(socket->loop)->dialing;
    int rc = context != NULL ? tls_open(&socket->tls, context, socket->descriptor, host, &err) : 0;
    unlock_contexts();
    socket->is_shaking_hands = socket->tls != NULL;
    if (socket->is_shaking_hands)
        handshake_advance(socket);
    else
        conclude(socket, rc, &err);
}

void handshake_as_callee(struct socket *socket)
{
    socket->is_accepted = true;
    socket->is_shaking_hands = lock_contexts(socket->loop)->accepting != NULL;
    unlock_contexts();
    if (socket->is_shaking_hands)
        socket_wait_for(socket, EV_READ);
}
