#include "common/address.h"

#include "common/text.h"
#include "common/units.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <strings.h>

enum {
    IP_BITS = 128,
    MAPPED_BITS = 96,
};

static const char separators[] = ", \t";
static const uint8_t mapped_prefix[MAPPED_BITS / 8] = {[10] = 0xff, 0xff};

static bool is_host(const char *host)
{
    struct in6_addr numeric;
    if (strchr(host, ':') != NULL)
        return inet_pton(AF_INET6, host, &numeric) == 1;
    if (host[strspn(host, "0123456789.")] == '\0')
        return inet_pton(AF_INET, host, &numeric) == 1;
    return host[strspn(host, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-")] == '\0';
}

int address_parse(struct address *address, const char *text, uint16_t default_port, struct error *err)
{
    const char *host = text;
    size_t size = strlen(text);
    const char *rest = text + size;
    const char *bracket = text[0] == '[' ? strchr(text, ']') : NULL;
    const char *colon = strchr(text, ':');
    if (bracket != NULL) {
        host = text + 1;
        size = (size_t)(bracket - host);
        rest = bracket + 1;
    } else if (colon != NULL && colon == strrchr(text, ':')) {
        size = (size_t)(colon - text);
        rest = colon;
    }
    *address = (struct address){.port = default_port};
    memcpy(address->host, host, MINIMUM(size, (size_t)HOST_MAX));
    if (size > HOST_MAX || !is_host(address->host) || (*rest != '\0' && *rest != ':'))
        return error_set(err, ERR_INVALID, "'%s' is not a host name or address", text);
    if (*rest == '\0')
        return 0;
    uint64_t port = 0;
    if (units_parse_count(rest + 1, &port, err) != 0 || port == 0 || port > UINT16_MAX)
        return error_set(err, ERR_INVALID, "'%s' needs a port from 1 to 65535 after the colon", text);
    address->port = (uint16_t)port;
    return 0;
}

int address_parse_list(struct address_list *list, const char *text, uint16_t default_port, struct error *err)
{
    list->count = 0;
    for (text += strspn(text, separators); *text != '\0'; text += strspn(text, separators)) {
        char item[ADDRESS_TEXT_MAX + 1];
        size_t size = strcspn(text, separators);
        text_copy(item, MINIMUM(size + 1, sizeof item), text);
        text += size;
        if (list->count == ADDRESS_LIST_MAX)
            return error_set(err, ERR_LIMIT, "more than %d addresses", ADDRESS_LIST_MAX);
        int rc = address_parse(&list->items[list->count], item, default_port, err);
        if (rc != 0)
            return rc;
        for (size_t i = 0; i < list->count; i++)
            if (address_equal(&list->items[i], &list->items[list->count]))
                return error_set(err, ERR_INVALID, "'%s' is listed twice", item);
        list->count++;
    }
    return 0;
}

const char *address_format(char out[ADDRESS_TEXT_MAX], const struct address *address)
{
    bool brackets = strchr(address->host, ':') != NULL;
    if (address->port == 0)
        text_copy(out, ADDRESS_TEXT_MAX, address->host);
    else
        snprintf(out, ADDRESS_TEXT_MAX, brackets ? "[%s]:%u" : "%s:%u", address->host, address->port);
    return out;
}

bool address_equal(const struct address *a, const struct address *b)
{
    return a->port == b->port && strcasecmp(a->host, b->host) == 0;
}

bool address_is_loopback(const char *host)
{
    struct in_addr v4;
    struct in6_addr v6;
    if (inet_pton(AF_INET, host, &v4) == 1)
        return ntohl(v4.s_addr) >> 24 == 127;
    if (inet_pton(AF_INET6, host, &v6) == 1)
        return IN6_IS_ADDR_LOOPBACK(&v6);
    return strcasecmp(host, "localhost") == 0;
}

bool address_is_wildcard(const char *host)
{
    struct in6_addr v6;
    return strcmp(host, "0.0.0.0") == 0 ||
           (inet_pton(AF_INET6, host, &v6) == 1 && IN6_IS_ADDR_UNSPECIFIED(&v6));
}

struct address address_of(const char *host, uint16_t port)
{
    struct address address = {.port = port};
    TEXT_COPY(address.host, host);
    return address;
}

bool ip_parse(struct ip *ip, const char *host)
{
    memcpy(ip->bytes, mapped_prefix, sizeof mapped_prefix);
    return inet_pton(AF_INET, host, ip->bytes + sizeof mapped_prefix) == 1 ||
           inet_pton(AF_INET6, host, ip->bytes) == 1;
}

struct ip ip_of(const void *bytes, size_t size)
{
    struct ip ip;
    memcpy(ip.bytes, mapped_prefix, sizeof mapped_prefix);
    memcpy(ip.bytes + sizeof ip.bytes - size, bytes, size);
    return ip;
}

static bool is_mapped(struct ip ip)
{
    return memcmp(ip.bytes, mapped_prefix, sizeof mapped_prefix) == 0;
}

struct address ip_with_port(struct ip ip, uint16_t port)
{
    struct address address = {.port = port};
    inet_ntop(is_mapped(ip) ? AF_INET : AF_INET6, ip.bytes + (is_mapped(ip) ? sizeof mapped_prefix : 0),
              address.host, sizeof address.host);
    return address;
}

bool ip_equal(struct ip a, struct ip b)
{
    return memcmp(a.bytes, b.bytes, sizeof a.bytes) == 0;
}

static bool network_parse(struct network *network, char *text)
{
    const char *host = strsep(&text, "/");
    uint64_t skipped = strchr(host, ':') == NULL ? MAPPED_BITS : 0;
    uint64_t bits = IP_BITS - skipped;
    if (!ip_parse(&network->ip, host) || (text != NULL && units_parse_count(text, &bits, ERROR_IGNORED) != 0))
        return false;
    network->bits = (unsigned)(skipped + bits);
    return bits <= IP_BITS - skipped;
}

int network_list_parse(struct network_list *list, const char *text, struct error *err)
{
    list->count = 0;
    for (text += strspn(text, separators); *text != '\0'; text += strspn(text, separators)) {
        char item[ADDRESS_TEXT_MAX];
        size_t size = strcspn(text, separators);
        text_copy(item, MINIMUM(size + 1, sizeof item), text);
        if (list->count == NETWORK_LIST_MAX)
            return error_set(err, ERR_LIMIT, "more than %d networks", NETWORK_LIST_MAX);
        if (!network_parse(&list->items[list->count++], item))
            return error_set(err, ERR_INVALID,
                             "'%.*s' is neither an IP address nor a network such as 10.0.0.0/8", (int)size,
                             text);
        text += size;
    }
    return 0;
}

const char *network_format(char out[ADDRESS_TEXT_MAX], const struct network *network)
{
    bool is_short = is_mapped(network->ip) && network->bits >= MAPPED_BITS;
    snprintf(out, ADDRESS_TEXT_MAX, "%s%.45s/%u", is_mapped(network->ip) && !is_short ? "::ffff:" : "",
             ip_with_port(network->ip, 0).host, network->bits - (is_short ? MAPPED_BITS : 0));
    return out;
}

bool network_list_has(const struct network_list *list, struct ip ip)
{
    for (const struct network *each = list->items; each < list->items + list->count; each++) {
        size_t whole = each->bits / 8;
        unsigned rest = each->bits % 8;
        if (memcmp(each->ip.bytes, ip.bytes, whole) == 0 &&
            (rest == 0 || (each->ip.bytes[whole] ^ ip.bytes[whole]) >> (8 - rest) == 0))
            return true;
    }
    return false;
}
