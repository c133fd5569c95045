#include "common/os/proxy_header.h"

#include "common/text.h"
#include "common/units.h"

enum {
    LINE_MAX_SIZE = 107,
    LINE_WORDS = 6, /* PROXY, the family, two addresses and two ports */

    COMMAND_LOCAL = 0x20,
    COMMAND_PROXY = 0x21,
    TCP_OVER_IPV4 = 0x11,
    TCP_OVER_IPV6 = 0x21,
};

static const char line_start[] = "PROXY ";
static const char binary_start[] = "\r\n\r\n\0\r\nQUIT\n";

static int report_malformed(struct error *err)
{
    return error_set(err, ERR_DENIED, "its PROXY header is malformed, or over %d bytes", PROXY_HEADER_MAX);
}

static int read_line(struct bytes data, size_t *size, struct address *client, struct error *err)
{
    const uint8_t *end = memmem(data.data, MINIMUM(data.size, (size_t)LINE_MAX_SIZE), "\r\n", 2);
    char line[LINE_MAX_SIZE];
    const char *words[LINE_WORDS];
    char *rest = line;
    struct ip ip;
    uint64_t port;
    if (end == NULL)
        return data.size < LINE_MAX_SIZE ? ERR_BUSY : report_malformed(err);
    *size = (size_t)(end - data.data) + 2;
    *put_bytes((uint8_t *)line, data.data, *size - 2) = '\0';
    for (size_t i = 0; i < LINE_WORDS; i++)
        words[i] = strsep(&rest, " ");
    if (strcmp(words[1], "UNKNOWN") == 0)
        return 0;
    if (words[LINE_WORDS - 1] == NULL || rest != NULL ||
        (strcmp(words[1], "TCP4") != 0 && strcmp(words[1], "TCP6") != 0) || !ip_parse(&ip, words[2]) ||
        units_parse_count(words[4], &port, err) != 0 || port > UINT16_MAX)
        return report_malformed(err);
    *client = ip_with_port(ip, (uint16_t)MAXIMUM(port, 1));
    return 0;
}

static int read_binary(struct bytes data, size_t *size, struct address *client, struct error *err)
{
    struct cursor cursor = cursor_over(data.data, data.size);
    cursor_take(&cursor, sizeof binary_start - 1);
    uint8_t command = cursor_u8(&cursor);
    uint8_t family = cursor_u8(&cursor);
    struct bytes body = cursor_sized(&cursor, 2);
    if (cursor.overrun)
        return data.size < PROXY_HEADER_MAX ? ERR_BUSY : report_malformed(err);
    *size = data.size - cursor.left;
    if (command != COMMAND_PROXY && command != COMMAND_LOCAL)
        return report_malformed(err);
    if (command == COMMAND_LOCAL || (family != TCP_OVER_IPV4 && family != TCP_OVER_IPV6))
        return 0;
    size_t width = family == TCP_OVER_IPV4 ? 4 : sizeof(struct ip);
    cursor = cursor_over(body.data, body.size);
    const uint8_t *addresses = cursor_take(&cursor, 2 * width);
    uint16_t port = cursor_u16(&cursor);
    if (cursor.overrun)
        return report_malformed(err);
    *client = ip_with_port(ip_of(addresses, width), (uint16_t)MAXIMUM(port, 1));
    return 0;
}

int proxy_header_read(struct bytes data, size_t *size, struct address *client, struct error *err)
{
    *client = (struct address){0};
    if (memcmp(data.data, line_start, MINIMUM(data.size, sizeof line_start - 1)) == 0)
        return read_line(data, size, client, err);
    if (memcmp(data.data, binary_start, MINIMUM(data.size, sizeof binary_start - 1)) == 0)
        return read_binary(data, size, client, err);
    return error_set(err, ERR_DENIED, "it is listed in --proxy-protocol-from, and has sent no PROXY header");
}
