/* A host and a port, as text. Nothing here touches the network. */
#pragma once

#include "common/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    HOST_MAX = 253,
    ADDRESS_TEXT_MAX = HOST_MAX + 10,
    ADDRESS_LIST_MAX = 7,
    NETWORK_LIST_MAX = 32,
};

struct address {
    char host[HOST_MAX + 1];
    uint16_t port;
};

struct address_list {
    struct address items[ADDRESS_LIST_MAX];
    size_t count;
};

struct address address_of(const char *host, uint16_t port);

/* "host", "host:port", "::1" or "[::1]:port". */
int address_parse(struct address *address, const char *text, uint16_t default_port, struct error *err);

/* Addresses separated by commas, none of them twice. Empty text gives an empty list. */
int address_parse_list(struct address_list *list, const char *text, uint16_t default_port, struct error *err);

/* Writes what address_parse reads, and returns `out`. */
const char *address_format(char out[ADDRESS_TEXT_MAX], const struct address *address);

bool address_equal(const struct address *a, const struct address *b);
bool address_is_loopback(const char *host);
bool address_is_wildcard(const char *host);

/* An IPv6 address, or an IPv4 one mapped into those. */
struct ip {
    uint8_t bytes[16];
};

/* False for a name. */
bool ip_parse(struct ip *ip, const char *host);
/* From the 4 or 16 bytes that an address has on the wire. */
struct ip ip_of(const void *bytes, size_t size);
/* A mapped one is written as IPv4. */
struct address ip_with_port(struct ip ip, uint16_t port);
bool ip_equal(struct ip a, struct ip b);

struct network_list {
    struct network {
        struct ip ip;
        unsigned bits; /* of the prefix, out of 128 */
    } items[NETWORK_LIST_MAX];
    size_t count;
};

/* Addresses, or networks such as 10.0.0.0/8, separated by commas. */
int network_list_parse(struct network_list *list, const char *text, struct error *err);
const char *network_format(char out[ADDRESS_TEXT_MAX], const struct network *network);
bool network_list_has(const struct network_list *list, struct ip ip);
