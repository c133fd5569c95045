/* What selectors and routers see of a message. */
#include "broker/core/internal.h"
#include "broker/core/jms_id.h"
#include "broker/core/selector.h"

#define CAUSE_PROPERTY "dlqDeliveryFailureCause"

enum {
    SEARCHES_MAX = 8,
    SMALL_PAYLOAD = 1024, /* whose properties are not worth measuring */
};

struct named_value {
    struct bytes name;
    struct value value;
    size_t order;
};

/* Those that the broker answers. */
static const char *const own_names[] = {"JMSPriority",   "JMSDeliveryMode", "JMSTimestamp",
                                        "JMSExpiration", "JMSRedelivered",  "JMSXDeliveryCount",
                                        TRAIL_PROPERTY,  CAUSE_PROPERTY};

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
    const char *prefix = is_given ? JMS_ID_MARK : inquiry->core->jms_id_prefix;
    uint8_t *text =
        arena_allocate(&inquiry->arena, strlen(prefix) + (is_given ? given.bytes.size : JMS_ID_NUMBERS_SIZE));
    ASSERT(text != NULL);
    uint8_t *end = put_bytes(text, prefix, strlen(prefix));
    end = is_given ? put_bytes(end, given.bytes.data, given.bytes.size)
                   : put_jms_id(end, jms_id_of(inquiry->subject->envelope));
    return (struct value){VALUE_TEXT, .bytes = {text, (size_t)(end - text)}};
}

static struct value search(struct inquiry *inquiry, const char *name)
{
    inquiry->core->work += inquiry->work_per_search;
    return inquiry->format->lookup(inquiry->subject->envelope, inquiry->payload, name, &inquiry->arena,
                                   &inquiry->memo);
}

static void add_to_list(void *arg, struct bytes name, struct value value)
{
    struct inquiry *inquiry = arg;
    GROW(inquiry->listed, inquiry->listed_capacity, inquiry->listed_count + 1);
    inquiry->listed[inquiry->listed_count] = (struct named_value){name, value, inquiry->listed_count};
    inquiry->listed_count++;
    inquiry->core->work++;
}

static int compare_names(const void *a, const void *b)
{
    return bytes_compare(((const struct named_value *)a)->name, ((const struct named_value *)b)->name);
}

static int compare_places(const void *left, const void *right)
{
    const struct named_value *a = left;
    const struct named_value *b = right;
    int order = compare_names(a, b);
    return order != 0 ? order : (a->order > b->order) - (a->order < b->order);
}

/* Of several with one name the first counts, as in a search. */
static void list_by_name(struct inquiry *inquiry)
{
    const struct format *format = inquiry->format;
    size_t kept = 0;
    GROW(inquiry->listed, inquiry->listed_capacity, 2ULL * SEARCHES_MAX);
    inquiry->core->work += inquiry->work_per_search;
    format->visit(inquiry->subject->envelope, inquiry->payload, &inquiry->arena, add_to_list, inquiry);
    qsort(inquiry->listed, inquiry->listed_count, sizeof *inquiry->listed, compare_places);
    for (size_t i = 0; i < inquiry->listed_count; i++)
        if (kept == 0 || compare_names(&inquiry->listed[kept - 1], &inquiry->listed[i]) != 0)
            inquiry->listed[kept++] = inquiry->listed[i];
    inquiry->listed_count = kept;
}

static struct value find_in_payload(struct inquiry *inquiry, const char *name)
{
    if (inquiry->listed == NULL && inquiry->searches++ < SEARCHES_MAX)
        return search(inquiry, name);
    if (inquiry->listed == NULL)
        list_by_name(inquiry);
    const struct named_value *found =
        bsearch(&(struct named_value){.name = bytes_of_text(name)}, inquiry->listed, inquiry->listed_count,
                sizeof *found, compare_names);
    inquiry->core->work++;
    return found != NULL ? found->value : (struct value){0};
}

struct value inquiry_look_up(void *arg, const char *name)
{
    struct inquiry *inquiry = arg;
    const struct delivery *subject = inquiry->subject;
    if (subject->history.death != DEATH_NONE && strcmp(name, CAUSE_PROPERTY) == 0)
        return text_value(subject->history.cause);
    struct value value = strncmp(name, "JMS", 3) == 0 ? header_field(subject, name) : (struct value){0};
    if (value.type != VALUE_NULL)
        return value;
    if (!inquiry->wants_jms_id || strcmp(name, "JMSMessageID") != 0)
        return find_in_payload(inquiry, name);
    if (inquiry->jms_id.type == VALUE_NULL)
        inquiry->jms_id = as_jms_id(inquiry, find_in_payload(inquiry, name));
    return inquiry->jms_id;
}

void inquiry_list_names(struct inquiry *inquiry, void (*visit)(void *arg, struct bytes name), void *arg)
{
    if (inquiry->listed == NULL)
        list_by_name(inquiry);
    for (size_t i = 0; i < COUNT_OF(own_names); i++)
        visit(arg, bytes_of_text(own_names[i]));
    for (size_t i = 0; i < inquiry->listed_count; i++)
        visit(arg, inquiry->listed[i].name);
}

void inquiry_begin(struct inquiry *inquiry, struct core *core, const struct delivery *subject,
                   struct bytes payload)
{
    const struct format *format = core->env.formats[subject->envelope->format];
    bool measures = format->measure_properties != NULL && payload.size > SMALL_PAYLOAD;
    memset(inquiry, 0, offsetof(struct inquiry, arena));
    inquiry->core = core;
    inquiry->format = format;
    inquiry->subject = subject;
    inquiry->payload = payload;
    inquiry->work_per_search = 1 + work_to_search(measures ? format->measure_properties(payload)
                                                           : subject->envelope->properties_size);
    arena_init(&inquiry->arena);
}

void inquiry_end(struct inquiry *inquiry)
{
    free(inquiry->listed);
    arena_reset(&inquiry->arena);
}

bool inquiry_matches(struct inquiry *inquiry, const struct selector *selector)
{
    inquiry->wants_jms_id = inquiry->core->jms_id_prefix != NULL && selector_has_jms_id(selector);
    bool matches = selector_matches(selector, inquiry_look_up, inquiry, &inquiry->core->work);
    inquiry->wants_jms_id = false;
    return matches;
}

bool message_matches(struct core *core, const struct selector *selector, const struct delivery *subject,
                     struct bytes payload)
{
    struct inquiry inquiry;
    inquiry_begin(&inquiry, core, subject, payload);
    bool matches = inquiry_matches(&inquiry, selector);
    inquiry_end(&inquiry);
    return matches;
}
