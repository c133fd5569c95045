/* What the broker adds to a message on its way out: its deaths, its deliveries and its delay. */
#include "broker/protocols/amqp/content.h"

static const char *const reasons[] = {
    [DEATH_NONE] = "",           [DEATH_REJECTED] = "rejected",
    [DEATH_EXPIRED] = "expired", [DEATH_DELIVERY_LIMIT] = "delivery_limit",
    [DEATH_OVERFLOW] = "maxlen",
};

static bool has_text(struct bytes table, const char *name, const char *text)
{
    struct value value = table_find(table, name).value;
    return value.type == VALUE_TEXT && bytes_compare(value.bytes, bytes_of_text(text)) == 0;
}

static bool tells_of(const struct field *entry, const struct passing *passing)
{
    return entry->type == 'F' && has_text(entry->value.bytes, "queue", passing->queue) &&
           has_text(entry->value.bytes, "reason", reasons[passing->death]);
}

/* A client that publishes a dead letter again sends its x-death along, and expects the counts to go on. */
static uint64_t count_sent_along(struct bytes sent, const struct passing *passing)
{
    struct cursor cursor = cursor_over(sent.data, sent.size);
    for (struct field entry; array_next(&cursor, &entry);)
        if (tells_of(&entry, passing))
            return value_as_count(table_find(entry.value.bytes, "count").value);
    return 0;
}

/* A queue's dead-letter key has replaced the message's keys, those of its header CC too. */
static bool is_rekeyed(const struct history *history)
{
    for (size_t i = 0; i < history->passing_count; i++)
        if (strcmp(history->passings[i].key, history->key) != 0)
            return true;
    return false;
}

static void add_death(struct buffer *out, const struct passing *passing, struct bytes sent,
                      struct bytes further_keys, struct bytes expiration)
{
    size_t table = field_open(out, NULL, 'F');
    field_add_long(out, "count", 'l', passing->count + count_sent_along(sent, passing));
    field_add_text(out, "reason", reasons[passing->death]);
    field_add_text(out, "queue", passing->queue);
    field_add_long(out, "time", 'T', passing->time_ms / 1000);
    field_add_text(out, "exchange", passing->router);
    size_t keys = field_open(out, "routing-keys", 'A');
    field_add_text(out, NULL, passing->key);
    buffer_append(out, further_keys.data, further_keys.size);
    field_close(out, keys);
    if (passing->is_first && expiration.data != NULL)
        field_add(out, "original-expiration", (struct value){VALUE_TEXT, .bytes = expiration});
    field_close(out, table);
}

static void add_deaths(struct buffer *out, const struct history *history,
                       const struct basic_properties *properties)
{
    struct field given = table_find(properties->at[BASIC_HEADERS], "x-death");
    struct bytes sent = given.type == 'A' ? given.value.bytes : (struct bytes){0};
    struct field copies = table_find(properties->at[BASIC_HEADERS], "CC");
    size_t array = field_open(out, "x-death", 'A');
    for (size_t i = 0; i < history->passing_count; i++) {
        bool had_copies = copies.type == 'A' && (history->passings[i].is_first || !is_rekeyed(history));
        add_death(out, &history->passings[i], sent, had_copies ? copies.value.bytes : (struct bytes){0},
                  properties->at[BASIC_EXPIRATION]);
    }
    struct cursor cursor = cursor_over(sent.data, sent.size);
    for (struct field entry; array_next(&cursor, &entry);) {
        bool is_replaced = false;
        for (size_t i = 0; i < history->passing_count; i++)
            is_replaced |= tells_of(&entry, &history->passings[i]);
        if (!is_replaced)
            buffer_append(out, entry.raw.data, entry.raw.size);
    }
    field_close(out, array);
}

static void add_first_and_last(struct buffer *out, const struct history *history, struct bytes headers)
{
    for (const struct passing *each = history->passings; each < history->passings + history->passing_count;
         each++) {
        if (each->is_first && table_find(headers, "x-first-death-reason").type == 0) {
            field_add_text(out, "x-first-death-reason", reasons[each->death]);
            field_add_text(out, "x-first-death-queue", each->queue);
            field_add_text(out, "x-first-death-exchange", each->router);
        }
    }
    field_add_text(out, "x-last-death-reason", reasons[history->passings->death]);
    field_add_text(out, "x-last-death-queue", history->passings->queue);
    field_add_text(out, "x-last-death-exchange", history->passings->router);
}

static void copy_headers(struct buffer *out, struct bytes headers, const struct history *history,
                         uint64_t deliveries)
{
    struct cursor cursor = cursor_over(headers.data, headers.size);
    for (struct field field; table_next(&cursor, &field);) {
        bool is_of_death = field_is(&field, "x-death") || field_is(&field, "x-last-death-reason") ||
                           field_is(&field, "x-last-death-queue") ||
                           field_is(&field, "x-last-death-exchange");
        uint64_t delay_ms =
            history->occurrence > 0 && field_is(&field, "x-delay") ? value_as_count(field.value) : 0;
        if (delay_ms > 0)
            field_add(out, "x-delay",
                      (struct value){VALUE_INTEGER, .integer = -(int64_t)MINIMUM(delay_ms, INT64_MAX)});
        else if (!(is_of_death && history->passing_count > 0) &&
                 !(field_is(&field, "CC") && is_rekeyed(history)) &&
                 !(deliveries > 0 && field_is(&field, "x-delivery-count")))
            buffer_append(out, field.raw.data, field.raw.size);
    }
}

static void add_history(struct content *content, struct history history, uint64_t deliveries, uint64_t now_ms)
{
    /* One that a policy has moved to a dead-letter queue has no passings. */
    struct passing only = {history.origin.name, history.death, 1, now_ms, "", history.origin.name, true};
    if (history.death != DEATH_NONE && history.passing_count == 0) {
        history.passings = &only;
        history.passing_count = 1;
    }
    struct basic_properties properties;
    struct buffer headers = {0};
    struct buffer space = {0};
    ASSERT(basic_properties_read(&properties, content->properties));
    copy_headers(&headers, properties.at[BASIC_HEADERS], &history, deliveries);
    if (deliveries > 0)
        field_add_long(&headers, "x-delivery-count", 'l', deliveries);
    if (history.passing_count > 0) {
        add_deaths(&headers, &history, &properties);
        add_first_and_last(&headers, &history, properties.at[BASIC_HEADERS]);
        properties.at[BASIC_EXPIRATION] = (struct bytes){0};
    }
    properties.at[BASIC_HEADERS] = buffer_bytes(&headers);
    basic_properties_write(&space, &properties);
    buffer_release(&headers);
    buffer_release(&content->space);
    content->space = space;
    content->properties = buffer_bytes(&space);
}

void content_make(struct content *content, const struct host *host, const struct delivery *delivery,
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
    if (history->death != DEATH_NONE || history->occurrence > 0 || deliveries > 0)
        add_history(content, *history, deliveries, loop_wall_ms(host->loop));
}

void content_release(struct content *content)
{
    blob_unref(content->owner);
    buffer_release(&content->space);
}
