/* What the broker adds to a message on its way out: its deaths, its deliveries, its delay and its id. */
#include "broker/protocols/amqp/connection.h"

#include "broker/protocols/neutral.h"

#include <inttypes.h>
#include <stdio.h>

static const char *const reasons[] = {
    [DEATH_NONE] = "",           [DEATH_REJECTED] = "rejected",
    [DEATH_EXPIRED] = "expired", [DEATH_DELIVERY_LIMIT] = "delivery_limit",
    [DEATH_OVERFLOW] = "maxlen",
};

/* A queue's dead-letter key has replaced the message's keys, those of its header CC too. */
static bool is_rekeyed(const struct history *history)
{
    for (size_t i = 0; i < history->death_count; i++)
        if (strcmp(history->deaths[i].key, history->key) != 0)
            return true;
    return false;
}

static void add_death(struct buffer *out, const struct death_record *passing, struct bytes further_keys,
                      struct bytes expiration)
{
    size_t table = field_open(out, NULL, 'F');
    field_add_long(out, "count", 'l', passing->count);
    field_add_text(out, "reason", reasons[passing->death]);
    field_add_text(out, "queue", passing->queue);
    field_add_long(out, "time", 'T', passing->time_ms / 1000);
    field_add_text(out, "exchange", passing->exchange);
    size_t keys = field_open(out, "routing-keys", 'A');
    field_add_text(out, NULL, passing->key);
    buffer_append(out, further_keys.data, further_keys.size);
    field_close(out, keys);
    if (passing->is_first && expiration.data != NULL)
        field_add(out, "original-expiration", value_of_text(expiration));
    field_close(out, table);
}

static void add_summary(struct buffer *out, const struct death_record *death, bool is_first)
{
    field_add_text(out, is_first ? "x-first-death-reason" : "x-last-death-reason", reasons[death->death]);
    field_add_text(out, is_first ? "x-first-death-queue" : "x-last-death-queue", death->queue);
    field_add_text(out, is_first ? "x-first-death-exchange" : "x-last-death-exchange", death->exchange);
}

static void add_deaths(struct buffer *out, const struct history *history,
                       const struct basic_properties *properties)
{
    struct field copies = table_find(properties->at[BASIC_HEADERS], "CC");
    size_t array = field_open(out, "x-death", 'A');
    for (size_t i = 0; i < history->death_count; i++) {
        bool had_copies = copies.type == 'A' && (history->deaths[i].is_first || !is_rekeyed(history));
        add_death(out, &history->deaths[i], had_copies ? copies.value.bytes : (struct bytes){0},
                  properties->at[BASIC_EXPIRATION]);
    }
    field_close(out, array);
    for (size_t i = 0; i < history->death_count; i++)
        if (history->deaths[i].is_first)
            add_summary(out, &history->deaths[i], true);
    add_summary(out, history->deaths, false);
}

/* Whether the broker has something to say in its place. A sender is not believed about earlier deaths. */
static bool is_replaced(const struct field *field, const struct history *history, uint64_t deliveries)
{
    if (field_is(field, "x-death") || bytes_begin_with(field->name, "x-first-death-") ||
        bytes_begin_with(field->name, "x-last-death-"))
        return history->death_count > 0;
    return field_is(field, DEDUPLICATION_SOURCE_HEADER) ||
           (deliveries > 0 && field_is(field, "x-delivery-count"));
}

static void copy_headers(struct buffer *out, struct bytes headers, const struct history *history,
                         uint64_t deliveries)
{
    struct cursor cursor = cursor_over(headers.data, headers.size);
    for (struct field field; table_next(&cursor, &field);) {
        int64_t delay_ms = 0;
        if (history->occurrence > 0 && field_is(&field, "x-delay") &&
            value_round_up(field.value, &delay_ms) && delay_ms > 0)
            field_add(out, "x-delay", value_of_integer(-delay_ms));
        else if (!is_replaced(&field, history, deliveries))
            buffer_append(out, field.raw.data, field.raw.size);
    }
}

/* As text, which every client sends back as it came. */
static void add_source(struct buffer *out, struct bytes headers, uint64_t sequence)
{
    char text[SCALAR_TEXT_SIZE];
    if (table_find(headers, DEDUPLICATION_HEADER).type == 0)
        return;
    snprintf(text, sizeof text, "%" PRIu64, sequence);
    field_add_text(out, DEDUPLICATION_SOURCE_HEADER, text);
}

static OUT_OF_LINE void add_history(struct content *content, const struct delivery *delivery,
                                    uint64_t deliveries, uint64_t now_ms)
{
    struct history history = delivery->history;
    /* One that a policy has moved to a dead-letter queue has no deaths. */
    struct death_record only = {history.origin.name, history.death, 1, now_ms, "", history.origin.name, true};
    if (history.death != DEATH_NONE && history.death_count == 0) {
        history.deaths = &only;
        history.death_count = 1;
    }
    struct basic_properties properties;
    struct buffer headers = {0};
    struct buffer space = {0};
    ASSERT(basic_properties_read(&properties, content->properties));
    copy_headers(&headers, properties.at[BASIC_HEADERS], &history, deliveries);
    add_source(&headers, properties.at[BASIC_HEADERS], delivery->sequence);
    if (deliveries > 0)
        field_add_long(&headers, "x-delivery-count", 'l', deliveries);
    if (history.death_count > 0) {
        add_deaths(&headers, &history, &properties);
        properties.at[BASIC_EXPIRATION] = (struct bytes){0};
    }
    properties.at[BASIC_HEADERS] = buffer_bytes(&headers);
    basic_properties_write(&space, &properties);
    buffer_release(&headers);
    buffer_release(&content->space);
    content->space = space;
    content->properties = buffer_bytes(&space);
}

void content_make(struct content *content, struct host *host, const struct delivery *delivery,
                  bool counts_deliveries)
{
    const struct history *history = &delivery->history;
    struct blob *payload = delivery->payload;
    size_t size = delivery->envelope->properties_size;
    uint64_t deliveries = counts_deliveries ? delivery->deliveries : 0;
    if (delivery->envelope->format == FORMAT_AMQP)
        *content = (struct content){
            {payload->data, size}, blob_ref(payload), .body = {payload->data + size, payload->size - size}};
    else
        content_convert(content, host, delivery);
    if (history->death != DEATH_NONE || history->occurrence > 0 || deliveries > 0 ||
        (content->properties.size > strlen(DEDUPLICATION_HEADER) &&
         memmem(content->properties.data, content->properties.size, DEDUPLICATION_HEADER,
                strlen(DEDUPLICATION_HEADER)) != NULL))
        add_history(content, delivery, deliveries, loop_wall_ms(host->loop));
}

void content_release(struct content *content)
{
    blob_unref(content->owner);
    buffer_release(&content->space);
}
