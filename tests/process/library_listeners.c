/* Scenarios of libtandemq's listeners. */
#include "library_support.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    WORKERS = 4,
    ORDERS = 400,
    LONGEST_PAUSE_MS = 40,
};

/* What a scenario and its handler share. */
static struct {
    sem_t handled;
    sem_t go;
    sem_t troubled;
    pthread_barrier_t all_workers;
    atomic_int calls[ORDERS];
    atomic_int trouble;
    tq_listener *_Atomic listener;
} shared;

static void wait_for(sem_t *semaphore, int count)
{
    while (count-- > 0)
        CHECK(sem_wait(semaphore) == 0);
}

static void on_trouble(void *arg, tq_status status, const char *text)
{
    CHECK(arg == &shared && status != TQ_OK && text[0] != '\0');
    shared.trouble = (int)status;
    sem_post(&shared.troubled);
}

struct how {
    size_t workers;
    size_t batch;
    bool transacted;
};

static void start(const tq_options *options, tq_handler_fn *handler, struct how how)
{
    tq_listener_options *own;
    tq_listener *listener;
    sem_init(&shared.handled, 0, 0);
    sem_init(&shared.go, 0, 0);
    sem_init(&shared.troubled, 0, 0);
    OK(tq_listener_options_new(&own));
    OK(tq_listener_options_set_workers(own, how.workers));
    OK(tq_listener_options_set_batch(own, how.batch));
    tq_listener_options_set_transacted(own, how.transacted);
    tq_listener_options_set_on_trouble(own, on_trouble);
    tq_listener_options_set_longest_pause_ms(own, LONGEST_PAUSE_MS);
    OK(tq_listener_start(options, "queue:q", NULL, own, handler, &shared, &listener));
    shared.listener = listener;
    tq_listener_options_free(own);
}

static void send_numbers(tq_client *client, int count)
{
    OK(tq_begin(client));
    for (int i = 0; i < count; i++) {
        char text[16];
        snprintf(text, sizeof text, "%d", i);
        OK(send_text(client, "queue:q", text));
    }
    OK(tq_commit(client));
}

static int number_of(const tq_message *message)
{
    long number = strtol(tq_message_body(message), NULL, 10);
    CHECK(number >= 0 && number < ORDERS);
    return (int)number;
}

static void expect_empty(tq_client *client, const char *destination)
{
    tq_consumer *consumer = subscribe(client, destination);
    expect_nothing_more(client, consumer, destination);
    OK(tq_consumer_close(consumer));
}

static tq_verdict meet_the_others(void *arg, tq_client *client, tq_message *message)
{
    static _Thread_local bool has_met;
    CHECK(arg == &shared && client != NULL);
    if (!has_met)
        pthread_barrier_wait(&shared.all_workers);
    has_met = true;
    shared.calls[number_of(message)]++;
    sem_post(&shared.handled);
    return TQ_ACK;
}

static void listeners_share_a_backlog(tq_options *options)
{
    tq_client *client = open_client(options);
    send_numbers(client, ORDERS);
    pthread_barrier_init(&shared.all_workers, NULL, WORKERS);
    start(options, meet_the_others, (struct how){WORKERS, 7, false});
    wait_for(&shared.handled, ORDERS);
    OK(tq_listener_stop(shared.listener, TQ_FOREVER));
    for (int i = 0; i < ORDERS; i++)
        CHECK(shared.calls[i] == 1);
    expect_empty(client, "queue:q");
    OK(tq_client_close(client));
}

/* Forwards each. But 3 is rejected, 5 fails twice, and 7 fails for ever, with a verdict that is none. */
static tq_verdict judge(void *arg, tq_client *client, tq_message *message)
{
    CHECK(arg == &shared);
    int number = number_of(message);
    int earlier = shared.calls[number]++;
    CHECK(tq_message_is_redelivered(message) == (earlier > 0));
    OK(tq_send_async(client, "queue:out", message, NULL, NULL));
    if (number == 3)
        return TQ_REJECT;
    if (number == 7)
        return (tq_verdict)(number + 100);
    return number == 5 && earlier < 2 ? TQ_REQUEUE : TQ_ACK;
}

static void expect_death(tq_consumer *consumer, const char *text, tq_death death)
{
    tq_message *message = receive_text(consumer, text);
    CHECK(tq_message_death(message) == death);
    OK(tq_ack(consumer, message));
    tq_message_free(message);
}

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void run_verdicts(tq_options *options, bool transacted)
{
    int forwarded[10] = {0};
    tq_message *message;
    tq_client *client = open_client(options);
    tq_consumer *dead = subscribe(client, "queue:ActiveMQ.DLQ");
    send_numbers(client, 10);
    int64_t began_ms = now_ms();
    start(options, judge, (struct how){1, 10, transacted});
    expect_death(dead, "3", TQ_DEATH_REJECTED);
    expect_death(dead, "7", TQ_DEATH_DELIVERY_LIMIT);
    CHECK(now_ms() - began_ms >= (int64_t)10 * LONGEST_PAUSE_MS);
    OK(tq_listener_stop(shared.listener, TQ_FOREVER));
    expect_nothing_more(client, dead, "queue:ActiveMQ.DLQ");
    expect_empty(client, "queue:q");

    tq_consumer *out = subscribe(client, "queue:out");
    OK(send_text(client, "queue:out", "10"));
    for (OK(tq_receive(out, PATIENCE_MS, &message)); number_of(message) < 10;) {
        forwarded[number_of(message)]++;
        tq_message_free(message);
        OK(tq_receive(out, PATIENCE_MS, &message));
    }
    tq_message_free(message);
    CHECK(shared.calls[3] == 1 && shared.calls[5] == 3 && shared.calls[7] == 20);
    for (int i = 0; i < 10; i++) {
        CHECK(forwarded[i] == (transacted ? i != 3 && i != 7 : shared.calls[i]));
        CHECK(i == 5 || i == 7 || shared.calls[i] <= (transacted ? 2 : 1));
    }
    OK(tq_client_close(client));
}

static void listener_verdicts(tq_options *options)
{
    run_verdicts(options, false);
}

static void listener_verdicts_in_transactions(tq_options *options)
{
    run_verdicts(options, true);
}

static tq_verdict wait_for_the_word(void *arg, tq_client *client, tq_message *message)
{
    CHECK(arg == &shared && client != NULL);
    shared.calls[number_of(message)]++;
    sem_post(&shared.handled);
    wait_for(&shared.go, 1);
    sem_post(&shared.go);
    EXPECT(TQ_INVALID, tq_listener_stop(shared.listener, 0));
    return TQ_ACK;
}

/* However far it got, each message is either handled or still there, unmarked. */
static void listener_stops_gracefully(tq_options *options)
{
    tq_client *client = open_client(options);
    send_numbers(client, ORDERS);
    start(options, wait_for_the_word, (struct how){1, 50, true});
    wait_for(&shared.handled, 1);
    sem_post(&shared.go);
    OK(tq_listener_stop(shared.listener, TQ_FOREVER));
    tq_consumer *consumer = subscribe(client, "queue:q");
    for (int i = 0; i < ORDERS; i++) {
        tq_message *message;
        if (shared.calls[i] == 1)
            continue;
        OK(tq_receive(consumer, PATIENCE_MS, &message));
        CHECK(number_of(message) == i && !tq_message_is_redelivered(message));
        tq_message_free(message);
    }
    expect_nothing_more(client, consumer, "queue:q");
    OK(tq_client_close(client));
}

static void listener_stops_without_a_master(tq_options *options)
{
    tq_client *client = open_client(options);
    send_numbers(client, 1);
    OK(tq_client_close(client));
    OK(tq_options_set_timeout_ms(options, TQ_FOREVER));
    start(options, wait_for_the_word, (struct how){1, 1, false});
    wait_for(&shared.handled, 1);
    pause_for_test();
    sem_post(&shared.go);
    tq_status status = tq_listener_stop(shared.listener, 100);
    CHECK(status == TQ_UNAVAILABLE || status == TQ_UNKNOWN);
    CHECK(strstr(tq_last_error(), "the time to stop has run out") != NULL);
}

static void listener_outlives_its_clients(tq_options *options)
{
    OK(tq_options_set_timeout_ms(options, 1000));
    start(options, wait_for_the_word, (struct how){2, 1, false});
    sem_post(&shared.go);
    pause_for_test();
    wait_for(&shared.troubled, 4);
    CHECK(shared.trouble == TQ_UNAVAILABLE);
    pause_for_test();
    wait_for(&shared.handled, 1);
    OK(tq_listener_stop(shared.listener, TQ_FOREVER));
}

static tq_verdict forward(void *arg, tq_client *client, tq_message *message)
{
    CHECK(arg == &shared);
    return tq_send_async(client, "queue:small", message, NULL, NULL) == TQ_OK ? TQ_ACK : TQ_REQUEUE;
}

/* The queue `small` holds one message. */
static void listener_keeps_what_it_could_not_forward(tq_options *options)
{
    tq_client *client = open_client(options);
    OK(send_text(client, "queue:small", "in the way"));
    send_numbers(client, 1);
    start(options, forward, (struct how){1, 1, false});
    wait_for(&shared.troubled, 1);
    CHECK(shared.trouble == TQ_LIMIT);
    tq_consumer *consumer = subscribe(client, "queue:small");
    consume_text(consumer, "in the way");
    consume_text(consumer, "0");
    OK(tq_listener_stop(shared.listener, TQ_FOREVER));
    expect_empty(client, "queue:q");
    OK(tq_client_close(client));
}

static tq_verdict count_message(void *arg, tq_client *client, tq_message *message)
{
    CHECK(arg == &shared && client != NULL && number_of(message) == 1);
    sem_post(&shared.handled);
    return TQ_ACK;
}

/* The test plays a broker that has given the subscription up. */
static void listener_goes_on_after_a_gap(tq_options *options)
{
    start(options, count_message, (struct how){1, 1, false});
    wait_for(&shared.troubled, 1);
    CHECK(shared.trouble == TQ_INTERRUPTED);
    wait_for(&shared.handled, 1);
    CHECK(sem_trywait(&shared.troubled) != 0);
    pause_for_test();
    tq_listener_stop(shared.listener, 0);
}

static void listener_refusals(tq_options *options)
{
    tq_listener_options *own;
    tq_consumer_options *consuming;
    tq_listener *listener;
    OK(tq_listener_options_new(&own));
    OK(tq_consumer_options_new(&consuming));
    EXPECT(TQ_INVALID, tq_listener_options_set_workers(own, 0));
    EXPECT(TQ_INVALID, tq_listener_options_set_workers(own, 257));
    EXPECT(TQ_INVALID, tq_listener_options_set_batch(own, 0));
    EXPECT(TQ_INVALID, tq_listener_options_set_batch(own, 4097));
    OK(tq_listener_options_set_workers(own, 2));
    EXPECT(TQ_INVALID, tq_listener_start(options, "q", NULL, own, forward, NULL, &listener));
    EXPECT(TQ_INVALID, tq_listener_start(options, "topic:t", NULL, own, forward, NULL, &listener));
    OK(tq_consumer_options_set_selector(consuming, "a = = 1"));
    EXPECT(TQ_INVALID, tq_listener_start(options, "queue:q", consuming, own, forward, NULL, &listener));
    CHECK(listener == NULL && strstr(tq_last_error(), "selector") != NULL);
    tq_consumer_options_set_browse(consuming, true);
    EXPECT(TQ_INVALID, tq_listener_start(options, "queue:q", consuming, NULL, forward, NULL, &listener));
    OK(tq_listener_stop(NULL, 0));
    tq_consumer_options_free(consuming);
    tq_listener_options_free(own);
}

const struct scenario listener_scenarios[] = {
    {"listeners_share_a_backlog", listeners_share_a_backlog},
    {"listener_verdicts", listener_verdicts},
    {"listener_verdicts_in_transactions", listener_verdicts_in_transactions},
    {"listener_stops_gracefully", listener_stops_gracefully},
    {"listener_stops_without_a_master", listener_stops_without_a_master},
    {"listener_outlives_its_clients", listener_outlives_its_clients},
    {"listener_keeps_what_it_could_not_forward", listener_keeps_what_it_could_not_forward},
    {"listener_goes_on_after_a_gap", listener_goes_on_after_a_gap},
    {"listener_refusals", listener_refusals},
    {NULL, NULL},
};
