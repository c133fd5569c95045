/* What selectors and routers see of a message. */
#include "broker/core/internal.h"
#include "broker/core/jms_id.h"
#include "broker/core/selector.h"

static struct value integer_value(uint64_t number)
{
    return (struct value){VALUE_INTEGER, .integer = (int64_t)number};
}

static struct value text_value(const char *text)
{
    return (struct value){VALUE_TEXT, .bytes = {(const uint8_t *)text, strlen(text)}};
}

static struct value header_field(const struct delivery *subject, const char *name)
{
    const struct envelope *envelope = subject->envelope;
    if (strcmp(name, "JMSPriority") == 0)
        return integer_value(envelope->priority);
    if (strcmp(name, "JMSDeliveryMode") == 0)
        return text_value(envelope->non_persistent ? "NON_PERSISTENT" : "PERSISTENT");
    if (strcmp(name, "JMSTimestamp") == 0)
        return integer_value(envelope->timestamp_ms);
    if (strcmp(name, "JMSExpiration") == 0)
        return integer_value(envelope->expires_ms);
    if (strcmp(name, "JMSRedelivered") == 0)
        return (struct value){VALUE_FLAG, .flag = subject->redelivered};
    if (strcmp(name, "JMSXDeliveryCount") == 0)
        return integer_value(1 + (uint64_t)MAXIMUM(subject->deliveries, subject->redelivered));
    if (strcmp(name, TRAIL_PROPERTY) == 0)
        return text_value(subject->history.trail.sites != NULL ? subject->history.trail.sites : "");
    return (struct value){0};
}

void core_set_jms_id_prefix(struct core *core, const char *prefix)
{
    core->jms_id_prefix = prefix;
}

/* `given` is the sender's. Each repeat of a schedule is a message of its own. */
static struct value as_jms_id(struct inquiry *inquiry, struct value given)
{
    bool is_given = given.type == VALUE_TEXT && inquiry->subject->history.occurrence <= 1;
    if (is_given && bytes_begin_with(given.bytes, JMS_ID_MARK))
        return given;
    const char *prefix = is_given ? JMS_ID_MARK : inquiry->jms_id_prefix;
    uint8_t *text =
        arena_allocate(&inquiry->arena, strlen(prefix) + (is_given ? given.bytes.size : JMS_ID_NUMBERS_SIZE));
    ASSERT(text != NULL);
    uint8_t *end = put_bytes(text, prefix, strlen(prefix));
    end = is_given ? put_bytes(end, given.bytes.data, given.bytes.size)
                   : put_jms_id(end, jms_id_of(inquiry->subject->envelope));
    return (struct value){VALUE_TEXT, .bytes = {text, (size_t)(end - text)}};
}

struct value inquiry_look_up(void *arg, const char *name)
{
    struct inquiry *inquiry = arg;
    const struct delivery *subject = inquiry->subject;
    if (subject->history.death != DEATH_NONE && strcmp(name, "dlqDeliveryFailureCause") == 0)
        return text_value(subject->history.cause);
    struct value value = strncmp(name, "JMS", 3) == 0 ? header_field(subject, name) : (struct value){0};
    if (value.type != VALUE_NULL)
        return value;
    value =
        inquiry->format->lookup(subject->envelope, inquiry->payload, name, &inquiry->arena, &inquiry->memo);
    return inquiry->jms_id_prefix != NULL && strcmp(name, "JMSMessageID") == 0 ? as_jms_id(inquiry, value)
                                                                               : value;
}

void inquiry_begin(struct inquiry *inquiry, const struct core *core, const struct delivery *subject,
                   struct bytes payload)
{
    inquiry->format = core->env.formats[subject->envelope->format];
    inquiry->subject = subject;
    inquiry->payload = payload;
    inquiry->memo = NULL;
    inquiry->jms_id_prefix = NULL;
    arena_init(&inquiry->arena);
}

void inquiry_end(struct inquiry *inquiry)
{
    arena_reset(&inquiry->arena);
}

bool message_matches(const struct core *core, const struct selector *selector, const struct delivery *subject,
                     struct bytes payload)
{
    struct inquiry inquiry;
    inquiry_begin(&inquiry, core, subject, payload);
    inquiry.jms_id_prefix = selector_has_jms_id(selector) ? core->jms_id_prefix : NULL;
    bool matches = selector_matches(selector, inquiry_look_up, &inquiry);
    inquiry_end(&inquiry);
    return matches;
}
