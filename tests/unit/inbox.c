#include "tests/unit/inbox.h"

#include "broker/core/dispatch/dispatch.h"
#include "broker/core/routing/routing.h"
#include "broker/core/transaction/transaction.h"

#include <ctype.h>

struct error err;

static bool receive(void *arg, const struct delivery *delivery)
{
    struct inbox *inbox = arg;
    const struct history *history = &delivery->history;
    int letter = delivery->payload->data[0];
    ASSERT(inbox->count + 1 < INBOX_MAX);
    inbox->sequences[inbox->count] = delivery->sequence;
    inbox->deliveries[inbox->count] = delivery->deliveries;
    inbox->seen[inbox->count++] = (char)(delivery->redelivered ? toupper(letter) : letter);
    if (history->death == DEATH_NONE)
        error_format(&inbox->last, "%s #%u", delivery->destination.name, (unsigned)history->occurrence);
    else
        error_format(&inbox->last, "%s from %s: %s", delivery->destination.name, history->origin.name,
                     history->cause);
    return true;
}

static void note_dry(void *arg)
{
    ((struct inbox *)arg)->times_dry++;
}

int inbox_try(struct inbox *inbox, struct consumer_spec spec)
{
    static const struct consumer_ops ops = {receive, note_dry};
    *inbox = (struct inbox){0};
    spec.destination = spec.destination.name != NULL ? spec.destination : QUEUE("q");
    spec.prefetch.messages = spec.prefetch.messages != 0 ? spec.prefetch.messages : INBOX_MAX;
    spec.ops = &ops;
    spec.arg = inbox;
    int rc = consumer_open(&inbox->consumer, CORE->dispatcher, &spec, &err);
    if (rc == 0)
        consumer_resume(inbox->consumer);
    return rc;
}

void inbox_open(struct inbox *inbox, struct consumer_spec spec)
{
    CU_ASSERT_EQUAL_FATAL(inbox_try(inbox, spec), 0);
}

void inbox_close(struct inbox *inbox)
{
    consumer_close(inbox->consumer, false);
}

int inbox_settle(struct inbox *inbox, size_t index, struct settle settle)
{
    settle.sequences = &inbox->sequences[index];
    settle.count = 1;
    return consumer_settle(inbox->consumer, &settle, &err);
}

int send_as(const char *letters, struct send send)
{
    int rc = 0;
    send.destination = send.destination.name != NULL ? send.destination : QUEUE("q");
    for (; rc == 0 && *letters != '\0'; letters++) {
        send.payload = (struct bytes){(const uint8_t *)letters, 1};
        rc = router_send(CORE->router, &send, &err);
    }
    return rc;
}

void send_to(struct destination destination, const char *letters)
{
    CU_ASSERT_EQUAL(send_as(letters, (struct send){destination}), 0);
}

const char *drain(struct destination destination)
{
    static struct inbox inbox;
    inbox_open(&inbox, (struct consumer_spec){destination});
    pair_settle();
    if (inbox.count > 0)
        CU_ASSERT_EQUAL(inbox_settle(&inbox, inbox.count - 1, (struct settle){.cumulative = true}), 0);
    inbox_close(&inbox);
    pair_settle();
    return inbox.seen;
}
