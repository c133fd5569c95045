#include "broker/admin/cluster/routes.h"

#include <inttypes.h>
#include <sodium.h>

enum {
    VOUCHER_LIFE_MS = 600000, /* either way, since clocks differ */
    TIME_SIZE = 16,           /* in hex, like the tag */
    VOUCHER_SIZE = TIME_SIZE + 2 * crypto_auth_hmacsha256_BYTES,
};

static void sign(char voucher[VOUCHER_SIZE + 1], const char *secret, uint64_t time_ms, struct bytes user)
{
    static const uint8_t purpose[] = "TandemQ voucher";
    uint8_t tag[crypto_auth_hmacsha256_BYTES];
    crypto_auth_hmacsha256_state state;
    snprintf(voucher, TIME_SIZE + 1, "%016" PRIx64, time_ms);
    crypto_auth_hmacsha256_init(&state, (const uint8_t *)secret, strlen(secret));
    crypto_auth_hmacsha256_update(&state, purpose, sizeof purpose);
    crypto_auth_hmacsha256_update(&state, (const uint8_t *)voucher, TIME_SIZE);
    crypto_auth_hmacsha256_update(&state, user.data, user.size);
    crypto_auth_hmacsha256_final(&state, tag);
    sodium_bin2hex(voucher + TIME_SIZE, 2 * sizeof tag + 1, tag, sizeof tag);
}

void voucher_write(char password[SECRET_SIZE_MAX + 1], const struct admin *admin, const char *user)
{
    sign(password, admin->config->common.secrets.at[0], loop_wall_ms(admin->host->loop), bytes_of_text(user));
}

bool voucher_is_valid(const struct admin *admin, const struct credentials *credentials)
{
    const struct cluster_secrets *secrets = &admin->config->common.secrets;
    char expected[VOUCHER_SIZE + 1] = "";
    char peer[PEER_NAME_MAX + 1];
    if (credentials->password.size != VOUCHER_SIZE || credentials->socket == NULL ||
        !socket_peer_name(credentials->socket, peer))
        return false;
    memcpy(expected, credentials->password.data, TIME_SIZE);
    uint64_t time_ms = strtoull(expected, NULL, 16);
    uint64_t now_ms = loop_wall_ms(admin->host->loop);
    bool is_signed = false;
    for (size_t i = 0; i < secrets->count; i++) {
        sign(expected, secrets->at[i], time_ms, credentials->name);
        is_signed |= sodium_memcmp(expected, credentials->password.data, VOUCHER_SIZE) == 0;
    }
    return is_signed && MAXIMUM(time_ms, now_ms) - MINIMUM(time_ms, now_ms) <= VOUCHER_LIFE_MS;
}
