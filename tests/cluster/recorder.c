#include "tests/cluster/recorder.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    NAME_SIZE_MAX = 64,
    EVENT_SIZE_MAX = 512,
    ADLER_MODULUS = 65521,
};

void require(tq_status status, const char *action)
{
    if (status == TQ_OK)
        return;
    fprintf(stderr, "%s: %s\n", action, tq_last_error());
    _Exit(EXIT_FAILURE);
}

void compose(tq_message *message, const char *client, uint64_t number, size_t size)
{
    char *body = malloc(NAME_SIZE_MAX + size);
    if (body == NULL)
        abort();
    size_t used = (size_t)snprintf(body, NAME_SIZE_MAX, "%.32s:%" PRIu64 " ", client, number);
    for (uint64_t noise = number; used < size; used++) {
        noise = noise * 6364136223846793005U + 1442695040888963407U;
        body[used] = (char)(noise >> 56);
    }
    require(tq_message_set_body(message, body, used), "set a body");
    free(body);
}

static uint32_t checksum(const tq_message *message)
{
    const uint8_t *body = tq_message_body(message);
    size_t size = tq_message_body_size(message);
    uint32_t low = 1;
    uint32_t high = 0;
    for (size_t i = 0; i < size; i++) {
        low = (low + body[i]) % ADLER_MODULUS;
        high = (high + low) % ADLER_MODULUS;
    }
    return high << 16 | low;
}

/* A damaged body must still give one printable word, so that the checker can report it. */
static const char *name_of(const tq_message *message, char out[NAME_SIZE_MAX])
{
    if (sscanf(tq_message_body(message), "%63[a-z0-9:-]", out) != 1)
        return "nameless";
    return out;
}

__attribute__((format(printf, 1, 2))) static void record(const char *format, ...)
{
    char event[EVENT_SIZE_MAX];
    struct timespec now;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(event, sizeof event, format, arguments);
    va_end(arguments);
    clock_gettime(CLOCK_MONOTONIC, &now);
    if (printf("%lld%09ld %s\n", (long long)now.tv_sec, now.tv_nsec, event) < 0 || fflush(stdout) != 0) {
        perror("write the history");
        _Exit(EXIT_FAILURE);
    }
}

void record_begin(uint64_t operation)
{
    record("begin %" PRIu64, operation);
}

void record_send(uint64_t operation, const char *queue, const tq_message *message)
{
    char name[NAME_SIZE_MAX];
    record("send %" PRIu64 " %s %s %" PRIu32, operation, queue, name_of(message, name), checksum(message));
}

void record_ack(uint64_t operation, const tq_message *message)
{
    char name[NAME_SIZE_MAX];
    record("ack %" PRIu64 " %s", operation, name_of(message, name));
}

void record_subscribe(const char *queue)
{
    record("subscribe %s", queue);
}

void record_receive(const char *queue, const tq_message *message)
{
    char name[NAME_SIZE_MAX];
    record("receive %s %s %" PRIu32 " %" PRIu64 " %s", queue, name_of(message, name), checksum(message),
           tq_message_id(message), tq_message_is_redelivered(message) ? "redelivered" : "new");
}

void record_end(uint64_t operation, tq_status status)
{
    record("end %" PRIu64 " %s", operation,
           status == TQ_OK        ? "ok"
           : status == TQ_UNKNOWN ? "unknown"
                                  : "failed");
}
