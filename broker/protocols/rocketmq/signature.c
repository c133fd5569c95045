/* RocketMQ's ACL: each request names its user, and is signed with that user's key. */
#include "broker/protocols/rocketmq/connection.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <sodium.h>

#define SIGNATURE_FIELD "Signature"

enum {
    SHA1_SIZE = 20
};

static int compare_names(const void *a, const void *b)
{
    return bytes_compare(((const struct rocketmq_field *)a)->name, ((const struct rocketmq_field *)b)->name);
}

/* HMAC-SHA1 over the other fields' values in the order of their names, and then the body. */
static void sign(uint8_t digest[SHA1_SIZE], const struct rocketmq_frame *request, const char *key)
{
    struct rocketmq_field fields[ROCKETMQ_FIELDS_MAX];
    memcpy(fields, request->fields, request->field_count * sizeof *fields);
    qsort(fields, request->field_count, sizeof *fields, compare_names);
    OSSL_PARAM sha1[] = {OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, "SHA1", 0), OSSL_PARAM_END};
    EVP_MAC *hmac = EVP_MAC_fetch(NULL, "HMAC", NULL);
    EVP_MAC_CTX *context = EVP_MAC_CTX_new(hmac);
    bool works = context != NULL && EVP_MAC_init(context, (const uint8_t *)key, strlen(key), sha1);
    for (size_t i = 0; works && i < request->field_count; i++)
        if (bytes_compare(fields[i].name, bytes_of_text(SIGNATURE_FIELD)) != 0)
            works = EVP_MAC_update(context, fields[i].value.data, fields[i].value.size);
    if (!works || !EVP_MAC_update(context, request->body.data, request->body.size) ||
        !EVP_MAC_final(context, digest, NULL, SHA1_SIZE))
        randombytes_buf(digest, SHA1_SIZE); /* a system that forbids SHA-1 lets nobody in */
    EVP_MAC_CTX_free(context);
    EVP_MAC_free(hmac);
}

static bool is_signed_with(const void *request, const char *key)
{
    uint8_t digest[SHA1_SIZE];
    char text[sodium_base64_ENCODED_LEN(SHA1_SIZE, sodium_base64_VARIANT_ORIGINAL)];
    struct bytes given = rocketmq_field(request, SIGNATURE_FIELD);
    sign(digest, request, key);
    sodium_bin2base64(text, sizeof text, digest, sizeof digest, sodium_base64_VARIANT_ORIGINAL);
    return given.size == strlen(text) && sodium_memcmp(given.data, text, given.size) == 0;
}

int signature_log_in(struct rocketmq_connection *connection, const struct rocketmq_frame *request,
                     struct error *err)
{
    struct client *client = &connection->client;
    struct bytes name = rocketmq_field(request, "AccessKey");
    const struct user_spec *known = client->session.user != NULL ? &client->session.user->spec : NULL;
    if (known != NULL && !host_wants_logins(client->host))
        return 0;
    /* Others' failures under its name must not shut out a connection that has proved the key. */
    if (known != NULL && known->signing_key[0] != '\0' &&
        bytes_compare(name, bytes_of_text(known->name)) == 0 && is_signed_with(request, known->signing_key))
        return 0;
    struct credentials credentials = {name, .is_signed_with = is_signed_with, .request = request};
    return client_log_in(client, credentials, err);
}
