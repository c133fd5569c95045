/* Scenarios for topics, selectors, browsers, dead letters and a message's attributes. */
#include "library_support.h"

#include <string.h>

enum {
    BROWSED_MESSAGES = 50,
    HOUR_MS = 3600000,
};

#define CHECK_TEXT(text, expected) CHECK(strcmp(text, expected) == 0)

struct wish {
    const char *selector;
    const char *durable;
    size_t prefetch; /* 0: the default */
    bool exclusive;
    bool browse;
};

static tq_status try_open(tq_client *client, const char *destination, struct wish wish,
                          tq_consumer **consumer)
{
    tq_consumer_options *options = NULL;
    OK(tq_consumer_options_new(&options));
    OK(tq_consumer_options_set_selector(options, wish.selector));
    OK(tq_consumer_options_set_durable(options, wish.durable, NULL));
    if (wish.prefetch > 0)
        OK(tq_consumer_options_set_prefetch(options, wish.prefetch));
    tq_consumer_options_set_exclusive(options, wish.exclusive);
    tq_consumer_options_set_browse(options, wish.browse);
    tq_status status = tq_consumer_open(client, destination, options, consumer);
    tq_consumer_options_free(options);
    return status;
}

static tq_consumer *open_with(tq_client *client, const char *destination, struct wish wish)
{
    tq_consumer *consumer = NULL;
    OK(try_open(client, destination, wish, &consumer));
    return consumer;
}

static void unfitting_options(tq_options *options)
{
    static char long_text[32 * 1024 + 2];
    tq_client *client = open_client(options);
    tq_consumer *consumer = NULL;
    EXPECT(TQ_INVALID, try_open(client, "queue:q", (struct wish){.selector = "a ="}, &consumer));
    EXPECT(TQ_INVALID, try_open(client, "queue:q", (struct wish){.durable = "d"}, &consumer));
    EXPECT(TQ_INVALID, try_open(client, "topic:t", (struct wish){.browse = true}, &consumer));
    EXPECT(TQ_INVALID, try_open(client, "topic:t", (struct wish){.exclusive = true}, &consumer));
    EXPECT(TQ_INVALID, try_open(client, "temp-queue:t", (struct wish){0}, &consumer));
    EXPECT(TQ_NOT_FOUND, send_text(client, "temp-queue:ID:nobody:1", ""));
    EXPECT(TQ_NOT_FOUND, send_text(client, "temp-topic:ID:nobody:1", ""));
    EXPECT(TQ_INVALID, tq_unsubscribe(client, "", NULL));

    tq_consumer_options *wishes = NULL;
    OK(tq_consumer_options_new(&wishes));
    memset(long_text, ' ', sizeof long_text - 1);
    EXPECT(TQ_INVALID, tq_consumer_options_set_selector(wishes, long_text));
    EXPECT(TQ_INVALID, tq_consumer_options_set_durable(wishes, "d", long_text));
    OK(tq_consumer_options_set_selector(wishes, long_text + 1));
    OK(tq_consumer_open(client, "queue:q", wishes, &consumer));
    tq_consumer_options_free(wishes);
    expect_nothing_more(client, consumer, "queue:q");
    OK(tq_client_close(client));
}

static void attributes(tq_options *options)
{
    tq_client *client = open_client(options);
    tq_message *message = message_of("a");
    CHECK(tq_message_priority(message) == TQ_PRIORITY_NORMAL &&
          tq_message_body_type(message) == TQ_BODY_BYTES);
    EXPECT(TQ_INVALID, tq_message_set_priority(message, -1));
    EXPECT(TQ_INVALID, tq_message_set_priority(message, TQ_PRIORITY_MAX + 1));
    EXPECT(TQ_INVALID, tq_message_set_body_type(message, TQ_BODY_OTHER));
    OK(tq_message_set_priority(message, 0));
    OK(tq_message_set_body_type(message, TQ_BODY_TEXT));
    OK(tq_message_set_integer(message, "n", 1));
    tq_message_set_ttl_ms(message, HOUR_MS);
    OK(tq_send(client, "queue:q", message));
    tq_message_free(message);

    message = receive_text(subscribe(client, "queue:q"), "a");
    CHECK(tq_message_expires_ms(message) == tq_message_timestamp_ms(message) + HOUR_MS);
    CHECK_TEXT(tq_message_destination(message), "queue:q");
    CHECK(tq_message_death(message) == TQ_DEATH_NONE && !tq_message_is_compressed(message));
    CHECK_TEXT(tq_message_death_cause(message), "");
    tq_message_clear_properties(message);
    OK(tq_message_set_flag(message, "forwarded", true));
    OK(tq_send(client, "queue:next", message));
    tq_message_free(message);

    message = receive_text(subscribe(client, "queue:next"), "a");
    CHECK(tq_message_priority(message) == 0 && tq_message_body_type(message) == TQ_BODY_TEXT);
    CHECK(tq_message_expires_ms(message) == 0);
    OK(tq_message_get_flag(message, "forwarded", &(bool){false}));
    tq_message_free(message);
    OK(tq_client_close(client));
}

static void subscriptions(tq_options *options)
{
    tq_client *client = open_client(options);
    tq_consumer *second = NULL;
    tq_consumer *durable = open_with(client, "topic:t.*", (struct wish){.durable = "d"});
    EXPECT(TQ_IN_USE, try_open(client, "topic:t.*", (struct wish){.durable = "d"}, &second));
    EXPECT(TQ_IN_USE, tq_unsubscribe(client, "d", NULL));
    OK(tq_consumer_close(durable));
    OK(tq_consumer_close(subscribe(client, "topic:t.a")));
    OK(send_text(client, "topic:t.a", "while away"));
    expect_nothing_more(client, subscribe(client, "topic:t.a"), "topic:t.a");

    durable = open_with(client, "topic:t.*", (struct wish){.durable = "d"});
    tq_message *message = receive_text(durable, "while away");
    CHECK_TEXT(tq_message_destination(message), "topic:t.a");
    tq_message_free(message);
    OK(tq_consumer_close(durable));
    EXPECT(TQ_NOT_FOUND, tq_unsubscribe(client, "d", "another client id"));
    OK(tq_unsubscribe(client, "d", NULL));
    EXPECT(TQ_NOT_FOUND, tq_unsubscribe(client, "d", NULL));
    expect_nothing_more(client, open_with(client, "topic:t.*", (struct wish){.durable = "d"}), "topic:t.b");
    OK(tq_client_close(client));
}

static void fill(tq_client *client, const char *destination)
{
    OK(tq_begin(client));
    for (int i = 0; i < BROWSED_MESSAGES; i++)
        OK(send_text(client, destination, "waiting"));
    OK(tq_commit(client));
}

/* Returns how it ended. */
static tq_status browse_on(tq_consumer *browser, int *count)
{
    tq_message *message = NULL;
    tq_status status = TQ_OK;
    for (*count = 0; (status = tq_receive(browser, PATIENCE_MS, &message)) == TQ_OK; ++*count) {
        EXPECT(TQ_INVALID, tq_requeue(browser, message));
        tq_message_free(message);
    }
    return status;
}

static void browsing(tq_options *options)
{
    tq_client *client = open_client(options);
    int count = 0;
    fill(client, "queue:q");
    OK(tq_begin(client)); /* which a browse takes no part in */
    for (size_t prefetch = 1; prefetch <= 2 * (size_t)BROWSED_MESSAGES; prefetch += 7) {
        tq_consumer *browser =
            open_with(client, "queue:q", (struct wish){.browse = true, .prefetch = prefetch});
        CHECK(browse_on(browser, &count) == TQ_END && count == BROWSED_MESSAGES);
        CHECK(browse_on(browser, &count) == TQ_END && count == 0);
        OK(tq_consumer_close(browser));
    }
    OK(tq_commit(client));
    tq_message *message = receive_text(subscribe(client, "queue:q"), "waiting");
    CHECK(!tq_message_is_redelivered(message));
    tq_message_free(message);
    OK(tq_client_close(client));
}

static void expect_rejected(tq_consumer *dead_letters, const char *text, const char *cause)
{
    tq_message *message = receive_text(dead_letters, text);
    CHECK(tq_message_death(message) == TQ_DEATH_REJECTED);
    CHECK_TEXT(tq_message_destination(message), "queue:ActiveMQ.DLQ");
    CHECK_TEXT(tq_message_death_origin(message), "queue:q");
    CHECK(strstr(tq_message_death_cause(message), cause) != NULL);
    tq_message_free(message);
}

static void rejecting(tq_options *options)
{
    static const char *const causes[] = {"first", "second", "second", NULL};
    tq_client *client = open_client(options);
    tq_consumer *consumer = subscribe(client, "queue:q");
    tq_message *messages[4];
    for (size_t i = 0; i < 4; i++) {
        OK(send_text(client, "queue:q", "bad"));
        messages[i] = receive_text(consumer, "bad");
    }
    EXPECT(TQ_INVALID, tq_reject(consumer, messages[0], "two\nlines"));
    OK(tq_begin(client)); /* which a rejection takes no part in */
    for (size_t i = 0; i < 4; i++) {
        OK(tq_reject(consumer, messages[i], causes[i]));
        EXPECT(TQ_NOT_HELD, tq_reject(consumer, messages[i], NULL));
        tq_message_free(messages[i]);
    }
    OK(tq_rollback(client));
    tq_consumer *dead_letters = subscribe(client, "queue:ActiveMQ.DLQ");
    for (size_t i = 0; i < 4; i++)
        expect_rejected(dead_letters, "bad", causes[i] != NULL ? causes[i] : "");
    expect_nothing_more(client, consumer, "queue:q");
    OK(tq_client_close(client));
}

static void semantics_through_a_failover(tq_options *options)
{
    tq_client *client = open_client(options);
    int count = 0;
    struct wish picky = {.selector = "absent IS NULL", .prefetch = 1};
    tq_consumer *subscribers[] = {open_with(client, "topic:t", picky),
                                  open_with(client, "topic:t", (struct wish){.durable = "d", .prefetch = 1})};
    tq_message *held[2];
    OK(send_text(client, "topic:t", "held"));
    OK(send_text(client, "topic:t", "waiting"));
    for (size_t i = 0; i < 2; i++)
        held[i] = receive_text(subscribers[i], "held");
    fill(client, "queue:long");
    tq_consumer *cut = open_with(client, "queue:long", (struct wish){.browse = true, .prefetch = 2});
    tq_consumer *whole = open_with(client, "queue:empty", (struct wish){.browse = true});
    EXPECT(TQ_END, browse_on(whole, &count));
    OK(send_text(client, "queue:q", "bad"));
    tq_consumer *consumer = subscribe(client, "queue:q");
    tq_message *bad = receive_text(consumer, "bad");
    pause_for_test();

    OK(tq_reject(consumer, bad, "across the failover"));
    tq_message_free(bad);
    expect_rejected(subscribe(client, "queue:ActiveMQ.DLQ"), "bad", "across the failover");
    EXPECT(TQ_INTERRUPTED, browse_on(cut, &count));
    EXPECT(TQ_END, browse_on(whole, &count));
    OK(send_text(client, "topic:t", "after"));
    for (size_t i = 0; i < 2; i++) {
        OK(tq_ack(subscribers[i], held[i]));
        tq_message_free(held[i]);
        consume_text(subscribers[i], "waiting");
        consume_text(subscribers[i], "after");
    }
    OK(tq_client_close(client));
}

const struct scenario semantic_scenarios[] = {
    {"unfitting_options", unfitting_options},
    {"attributes", attributes},
    {"subscriptions", subscriptions},
    {"browsing", browsing},
    {"rejecting", rejecting},
    {"semantics_through_a_failover", semantics_through_a_failover},
    {NULL, NULL},
};
