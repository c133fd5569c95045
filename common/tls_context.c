/* Certificates, keys and trust, from their files. */
#include "common/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <stdio.h>
#include <unistd.h>

#define CIPHERS_OF_TLS_1_2 "ECDHE+AESGCM:ECDHE+CHACHA20"

/* OpenSSL would otherwise ask on the terminal. */
static int give_no_passphrase(char *out, int capacity, int is_writing, void *arg)
{
    (void)is_writing;
    (void)arg;
    if (capacity > 0)
        out[0] = '\0';
    return -1;
}

static int refuse_file(const char *path, const char *problem, struct error *err)
{
    ERR_clear_error();
    if (access(path, R_OK) != 0)
        error_from_errno(err, "cannot read %s", path);
    else
        error_format(err, "%s %s", path, problem);
    return ERR_INVALID;
}

static int load_identity(SSL_CTX *context, const struct tls_files *files, struct error *err)
{
    if ((files->certificate[0] == '\0') != (files->key[0] == '\0'))
        return error_set(err, ERR_INVALID, "a certificate and its key must be given together");
    if (files->certificate[0] == '\0')
        return 0;
    if (SSL_CTX_use_certificate_chain_file(context, files->certificate) != 1)
        return refuse_file(files->certificate, "holds no usable certificate in PEM form", err);
    if (SSL_CTX_use_PrivateKey_file(context, files->key, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(context) != 1)
        return refuse_file(files->key, "is not the certificate's key, in PEM form and without a passphrase",
                           err);
    return 0;
}

static int load_trust(SSL_CTX *context, const char *authority, bool is_accepting, struct error *err)
{
    if (authority[0] == '\0' && is_accepting)
        return 0;
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    if (authority[0] == '\0')
        SSL_CTX_set_default_verify_paths(context);
    else if (SSL_CTX_load_verify_file(context, authority) != 1)
        return refuse_file(authority, "holds no certificate in PEM form", err);
    if (is_accepting) /* by which a client with several certificates chooses */
        SSL_CTX_set_client_CA_list(context, SSL_load_client_CA_file(authority));
    return 0;
}

static int make_context(SSL_CTX **result, const struct tls_files *files, bool is_accepting, struct error *err)
{
    SSL_CTX *context = SSL_CTX_new(is_accepting ? TLS_server_method() : TLS_client_method());
    if (context == NULL)
        return error_set(err, ERR_LIMIT, "out of memory");
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_cipher_list(context, CIPHERS_OF_TLS_1_2);
    /* No session is resumed, so a reload binds every new connection. Our protocols frame their own ends. */
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_default_passwd_cb(context, give_no_passphrase);
    int rc = load_identity(context, files, err);
    if (rc == 0)
        rc = load_trust(context, files->authority, is_accepting, err);
    if (rc != 0)
        SSL_CTX_free(context);
    else
        *result = context;
    return rc;
}

int tls_context_for_accepting(SSL_CTX **context, const struct tls_files *files, struct error *err)
{
    return make_context(context, files, true, err);
}

int tls_context_for_dialing(SSL_CTX **context, const struct tls_files *files, struct error *err)
{
    return make_context(context, files, false, err);
}

static int check_chain(SSL_CTX *context, SSL_CTX *trust, struct error *err)
{
    STACK_OF(X509) *chain = NULL;
    X509_STORE_CTX *check = X509_STORE_CTX_new();
    SSL_CTX_get0_chain_certs(context, &chain);
    int rc = 0;
    if (check == NULL || X509_STORE_CTX_init(check, SSL_CTX_get_cert_store(trust),
                                             SSL_CTX_get0_certificate(context), chain) != 1)
        rc = error_set(err, ERR_LIMIT, "out of memory");
    else if (X509_verify_cert(check) != 1)
        rc = error_set(err, ERR_INVALID, "the trusted authorities refuse it: %s",
                       X509_verify_cert_error_string(X509_STORE_CTX_get_error(check)));
    X509_STORE_CTX_free(check);
    ERR_clear_error();
    return rc;
}

int tls_context_check_own(SSL_CTX *context, const char *host, SSL_CTX *trust, struct error *err)
{
    X509 *own = SSL_CTX_get0_certificate(context);
    if (X509_cmp_current_time(X509_get0_notAfter(own)) < 0)
        return error_set(err, ERR_INVALID, "it has expired");
    if (X509_cmp_current_time(X509_get0_notBefore(own)) > 0)
        return error_set(err, ERR_INVALID, "it is not valid yet; is the clock right?");
    if (host == NULL)
        return 0;
    if (X509_check_ip_asc(own, host, 0) != 1 &&
        X509_check_host(own, host, 0, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT, NULL) != 1)
        return error_set(err, ERR_INVALID, "it is not for %s, which this server advertises", host);
    return check_chain(context, trust, err);
}

int64_t tls_context_expiry(const SSL_CTX *context)
{
    struct tm parts;
    return ASN1_TIME_to_tm(X509_get0_notAfter(SSL_CTX_get0_certificate(context)), &parts) == 1
               ? timegm(&parts)
               : 0;
}

void tls_context_free(SSL_CTX *context)
{
    SSL_CTX_free(context);
}
