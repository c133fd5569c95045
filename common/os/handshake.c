/* A socket's way from TCP, past a PROXY header, to TLS. Its owner's own deadline bounds that. */
#include "common/memory.h"
#include "common/os/internal.h"
#include "common/os/proxy_header.h"

#include <errno.h>
#include <sys/socket.h>

struct proxy_header {
    size_t size;
    uint8_t data[PROXY_HEADER_MAX];
};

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

static int peek(const struct socket *socket, uint8_t *data, size_t capacity, size_t *done, struct error *err)
{
    ssize_t size = recv(socket->descriptor, data, capacity, MSG_PEEK);
    *done = size > 0 ? (size_t)size : 0;
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return ERR_BUSY;
    return size > 0 ? 0 : error_set(err, ERR_NOT_FOUND, "the peer closed the connection");
}

/* It takes no byte from behind the header. */
static int take_proxy_header(struct socket *socket, struct error *err)
{
    struct proxy_header *header = socket->proxy_header;
    struct address client;
    size_t fresh;
    int rc = peek(socket, header->data + header->size, sizeof header->data - header->size, &fresh, err);
    size_t size = header->size + fresh;
    if (rc != 0)
        return rc;
    rc = proxy_header_read((struct bytes){header->data, size}, &size, &client, err);
    recv(socket->descriptor, header->data + header->size, size - header->size, 0);
    header->size = size;
    if (rc != 0)
        return rc;
    if (client.host[0] != '\0')
        socket_set_peer(socket, &client);
    free(header);
    socket->proxy_header = NULL;
    return 0;
}

static bool accepts_tls(const struct loop *loop)
{
    bool does = lock_contexts(loop)->accepting != NULL;
    unlock_contexts();
    return does;
}

/* The client speaks first in every protocol, and none begins as TLS does. */
static int look_at_first_byte(struct socket *socket, struct error *err)
{
    /* Two alerts, "unexpected message" and "close", by which our own clients tell what is wrong. */
    static const uint8_t refusal[] = {0x15, 3, 3, 0, 2, 2, 10, 0x15, 3, 3, 0, 2, 1, 0};
    uint8_t first = 0;
    size_t size;
    int rc = peek(socket, &first, 1, &size, err);
    if (rc != 0)
        return rc;
    const struct loop_tls *setup = lock_contexts(socket->loop);
    bool is_welcome = first == TLS_FIRST_BYTE || setup->is_optional;
    rc =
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
    int rc = socket->proxy_header != NULL ? take_proxy_header(socket, &err) : 0;
    if (rc == 0 && socket->tls == NULL && accepts_tls(socket->loop))
        rc = look_at_first_byte(socket, &err);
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

void handshake_as_callee(struct socket *socket, bool is_from_proxy)
{
    socket->is_accepted = true;
    socket->proxy_header = is_from_proxy ? NEW(struct proxy_header) : NULL;
    socket->is_shaking_hands = is_from_proxy || accepts_tls(socket->loop);
    if (socket->is_shaking_hands)
        socket_wait_for(socket, EV_READ);
}
