/* OpenSSL reads the descriptor itself, a record at a time. It writes into a buffer of ours, so that several
 * records leave in one call, and without SIGPIPE. */
#include "common/tls.h"

#include "common/text.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <pthread.h>
#include <sys/socket.h>

enum {
    BURST_SIZE = 12 * TLS_RECORD_SIZE, /* that is encrypted for one send */
    UNSENT_MAX = 1 << 20,              /* far more than a burst or a handshake */
};

struct tls {
    pthread_mutex_t lock;
    SSL *ssl;
    int descriptor;
    uint8_t *unsent; /* encrypted; NULL while there is none */
    size_t unsent_start;
    size_t unsent_end;
    size_t unsent_capacity;
    /* While anything is unsent, its last plain byte is not reported as taken. So the caller comes back. */
    bool withholds_byte;
    int end; /* why reading has ended, or 0 */
    char end_text[160];
};

static BIO_METHOD *output_method;
static pthread_once_t output_method_once = PTHREAD_ONCE_INIT;

static int collect_output(BIO *bio, const char *data, int size)
{
    struct tls *tls = BIO_get_data(bio);
    size_t needed = tls->unsent_end + (size_t)size;
    if (needed > tls->unsent_capacity) {
        /* A whole record is likely to begin a burst. */
        size_t capacity = size >= TLS_RECORD_SIZE ? needed + BURST_SIZE : 2 * needed;
        uint8_t *space = needed <= UNSENT_MAX ? realloc(tls->unsent, capacity) : NULL;
        if (space == NULL)
            return -1;
        tls->unsent = space;
        tls->unsent_capacity = capacity;
    }
    put_bytes(tls->unsent + tls->unsent_end, data, (size_t)size);
    tls->unsent_end = needed;
    return size;
}

static long control_output(BIO *bio, int command, long number, void *pointer)
{
    (void)bio;
    (void)number;
    (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static void make_output_method(void)
{
    output_method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "tandemq output");
    if (output_method != NULL) {
        BIO_meth_set_write(output_method, collect_output);
        BIO_meth_set_ctrl(output_method, control_output);
    }
}

static bool expect_host(SSL *ssl, const char *host)
{
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host) == 1)
        return true;
    /* A client's certificate has a user's name as its common name, and must never pass for a server's. */
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    return SSL_set1_host(ssl, host) == 1 && SSL_set_tlsext_host_name(ssl, (char *)host) == 1;
}

int tls_open(struct tls **result, SSL_CTX *context, int descriptor, const char *host, struct error *err)
{
    pthread_once(&output_method_once, make_output_method);
    struct tls *tls = malloc(sizeof *tls);
    SSL *ssl = SSL_new(context);
    BIO *input = BIO_new_socket(descriptor, BIO_NOCLOSE);
    BIO *output = output_method != NULL ? BIO_new(output_method) : NULL;
    if (tls == NULL || ssl == NULL || input == NULL || output == NULL ||
        (host != NULL && !expect_host(ssl, host))) {
        BIO_free(output);
        BIO_free(input);
        SSL_free(ssl);
        free(tls);
        return error_set(err, ERR_LIMIT, "out of memory");
    }
    *tls = (struct tls){.lock = PTHREAD_MUTEX_INITIALIZER, .ssl = ssl, .descriptor = descriptor};
    BIO_set_data(output, tls);
    BIO_set_init(output, 1);
    SSL_set_bio(ssl, input, output);
    if (host != NULL)
        SSL_set_connect_state(ssl);
    else
        SSL_set_accept_state(ssl);
    *result = tls;
    return 0;
}

void tls_free(struct tls *tls)
{
    if (tls == NULL)
        return;
    SSL_free(tls->ssl);
    free(tls->unsent);
    free(tls);
}

static int send_unsent(struct tls *tls, struct error *err)
{
    if (tls->unsent == NULL)
        return 0;
    ssize_t sent = send(tls->descriptor, tls->unsent + tls->unsent_start, tls->unsent_end - tls->unsent_start,
                        MSG_NOSIGNAL);
    if (sent < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : error_from_errno(err, "write");
    tls->unsent_start += (size_t)sent;
    if (tls->unsent_start == tls->unsent_end) {
        free(tls->unsent);
        tls->unsent = NULL;
        tls->unsent_start = tls->unsent_end = tls->unsent_capacity = 0;
    }
    return 0;
}

static int explain_disagreement(const SSL *ssl, struct error *err)
{
    unsigned long code = ERR_peek_error();
    const char *reason = ERR_reason_error_string(code);
    long verdict = SSL_get_verify_result(ssl);
    if (verdict != X509_V_OK)
        return error_set(err, ERR_DENIED, "TLS: the peer's certificate is refused: %s",
                         X509_verify_cert_error_string(verdict));
    if (ERR_GET_REASON(code) == SSL_R_WRONG_VERSION_NUMBER)
        return error_set(err, ERR_DENIED, "the peer does not speak TLS");
    return error_set(err, ERR_DENIED, "TLS: %s", reason != NULL ? reason : "failed");
}

/* For a call that has not succeeded. ERR_BUSY: it only lacks input. */
static int explain(const struct tls *tls, int result, struct error *err)
{
    int kind = SSL_get_error(tls->ssl, result);
    int rc = ERR_BUSY;
    if (kind == SSL_ERROR_SSL)
        rc = explain_disagreement(tls->ssl, err);
    else if (kind == SSL_ERROR_SYSCALL && errno != 0)
        rc = error_from_errno(err, "read");
    else if (kind != SSL_ERROR_WANT_READ)
        rc = error_set(err, ERR_NOT_FOUND, "the peer closed the connection");
    ERR_clear_error();
    return rc;
}

int tls_shake_hands(struct tls *tls, bool *must_write, struct error *err)
{
    struct error unsendable;
    ERR_clear_error();
    errno = 0;
    int result = SSL_do_handshake(tls->ssl);
    int rc = result == 1 ? 0 : explain(tls, result, err);
    if (send_unsent(tls, &unsendable) != 0 && (rc == 0 || rc == ERR_BUSY))
        return error_set(err, ERR_IO, "%s", unsendable.text);
    *must_write = tls->unsent != NULL;
    return rc == 0 && *must_write ? ERR_BUSY : rc;
}

bool tls_peer_name(struct tls *tls, char name[TLS_NAME_MAX + 1])
{
    const X509 *certificate = SSL_get0_peer_certificate(tls->ssl);
    const X509_NAME *subject = certificate != NULL ? X509_get_subject_name(certificate) : NULL;
    int index = subject != NULL ? X509_NAME_get_index_by_NID(subject, NID_commonName, -1) : -1;
    if (index < 0 || X509_NAME_get_index_by_NID(subject, NID_commonName, index) >= 0)
        return false;
    unsigned char *text = NULL;
    int size = ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index)));
    bool is_usable = size > 0 && size <= TLS_NAME_MAX && bytes_are_text((struct bytes){text, (size_t)size});
    if (is_usable)
        *put_bytes((uint8_t *)name, text, (size_t)size) = '\0';
    OPENSSL_free(text);
    return is_usable;
}

/* It reads only while a whole record would fit, so none stays behind in OpenSSL. */
int tls_read(struct tls *tls, void *data, size_t capacity, size_t *done, struct error *err)
{
    ASSERT(capacity >= TLS_RECORD_SIZE);
    int rc = 0;
    *done = 0;
    pthread_mutex_lock(&tls->lock);
    ERR_clear_error();
    while (rc == 0 && tls->end == 0 && capacity - *done >= TLS_RECORD_SIZE) {
        errno = 0;
        int size = SSL_read(tls->ssl, (uint8_t *)data + *done, TLS_RECORD_SIZE);
        if (size > 0)
            *done += (size_t)size;
        else
            rc = explain(tls, size, err);
    }
    if (rc != 0 && rc != ERR_BUSY) {
        /* After the handshake only an alert is a refusal; damaged bytes are the network's fault. */
        bool is_alert = (SSL_get_shutdown(tls->ssl) & SSL_RECEIVED_SHUTDOWN) != 0;
        tls->end = rc == ERR_DENIED && !is_alert ? ERR_IO : rc;
        TEXT_COPY(tls->end_text, err->text);
        if (*done > 0) /* it stays readable, so the caller comes back for the end */
            shutdown(tls->descriptor, SHUT_RD);
    }
    rc = tls->end != 0 && *done == 0 ? error_set(err, tls->end, "%s", tls->end_text) : 0;
    pthread_mutex_unlock(&tls->lock);
    return rc;
}

struct source {
    const struct iovec *vector;
    const struct iovec *end;
    size_t offset;
};

/* The next record's bytes: in place if they are together, else gathered into `space`. */
static struct bytes take_record(struct source *source, uint8_t space[TLS_RECORD_SIZE])
{
    size_t size = 0;
    while (source->vector < source->end && size < TLS_RECORD_SIZE) {
        const uint8_t *start = (const uint8_t *)source->vector->iov_base + source->offset;
        size_t part = MINIMUM(source->vector->iov_len - source->offset, TLS_RECORD_SIZE - size);
        source->offset += part;
        if (source->offset == source->vector->iov_len)
            *source = (struct source){source->vector + 1, source->end, 0};
        if (part == TLS_RECORD_SIZE)
            return (struct bytes){start, part};
        put_bytes(space + size, start, part);
        size += part;
    }
    return (struct bytes){space, size};
}

static int encrypt_burst(struct tls *tls, struct source *source, size_t *taken, struct error *err)
{
    uint8_t space[TLS_RECORD_SIZE];
    while (source->vector < source->end && tls->unsent_end < BURST_SIZE) {
        struct bytes record = take_record(source, space);
        if (record.size > 0 && SSL_write(tls->ssl, record.data, (int)record.size) <= 0) {
            ERR_clear_error();
            return error_set(err, ERR_IO, "TLS: %s", tls->end != 0 ? tls->end_text : "cannot write");
        }
        *taken += record.size;
    }
    return 0;
}

int tls_write(struct tls *tls, const struct iovec *vectors, size_t count, size_t *done, struct error *err)
{
    struct source source = {vectors, vectors + count, 0};
    while (source.vector < source.end && source.vector->iov_len == 0)
        source.vector++;
    *done = 0;
    if (source.vector == source.end)
        return 0;
    pthread_mutex_lock(&tls->lock);
    size_t taken = source.offset = tls->withholds_byte;
    int rc = send_unsent(tls, err);
    while (rc == 0 && tls->unsent == NULL && source.vector < source.end) {
        rc = encrypt_burst(tls, &source, &taken, err);
        if (rc == 0)
            rc = send_unsent(tls, err);
    }
    tls->withholds_byte = tls->unsent != NULL && taken > 0;
    *done = taken - tls->withholds_byte;
    pthread_mutex_unlock(&tls->lock);
    return rc;
}

void tls_end_output(struct tls *tls, bool with_alert)
{
    pthread_mutex_lock(&tls->lock);
    bool has_failed = tls->end != 0 && tls->end != ERR_NOT_FOUND;
    if (with_alert && !has_failed && SSL_is_init_finished(tls->ssl) &&
        (SSL_get_shutdown(tls->ssl) & SSL_SENT_SHUTDOWN) == 0)
        SSL_shutdown(tls->ssl);
    ERR_clear_error();
    send_unsent(tls, ERROR_IGNORED);
    pthread_mutex_unlock(&tls->lock);
}
