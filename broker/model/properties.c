#include "broker/model/properties.h"

#include "broker/model/jms_id.h"
#include "broker/model/limits.h"
#include "broker/model/work.h"
#include "common/memory.h"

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

static struct value header_field(const struct delivery *subject, const char *name)
{
    const struct envelope *envelope = subject->envelope;
    if (strcmp(name, "JMSPriority") == 0)
        return value_of_integer(envelope->priority);
    if (strcmp(name, "JMSDeliveryMode") == 0)
        return value_of_text(bytes_of_text(envelope->non_persistent ? "NON_PERSISTENT" : "PERSISTENT"));
    if (strcmp(name, "JMSTimestamp") == 0)
        return value_of_integer((int64_t)envelope->timestamp_ms);
    if (strcmp(name, "JMSExpiration") == 0)
        return value_of_integer((int64_t)envelope->expires_ms);
    if (strcmp(name, "JMSRedelivered") == 0)
        return (struct value){VALUE_FLAG, .flag = subject->redelivered};
    if (strcmp(name, "JMSXDeliveryCount") == 0)
        return value_of_integer(1 + (int64_t)MAXIMUM(subject->deliveries, subject->redelivered));
    if (strcmp(name, TRAIL_PROPERTY) == 0)
        return value_of_text(
            bytes_of_text(subject->history.trail.sites != NULL ? subject->history.trail.sites : ""));
    return (struct value){0};
}

/* `given` is the sender's. Each repeat of a schedule is a message of its own. */
static struct value as_jms_id(struct message_properties *properties, struct value given)
{
    bool is_given = given.type == VALUE_TEXT && properties->subject->history.occurrence <= 1;
    if (is_given && bytes_begin_with(given.bytes, JMS_ID_MARK))
        return given;
    const char *prefix = is_given ? JMS_ID_MARK : properties->matcher->jms_id_prefix;
    uint8_t *text = arena_allocate(&properties->arena,
                                   strlen(prefix) + (is_given ? given.bytes.size : JMS_ID_NUMBERS_SIZE));
    ASSERT(text != NULL);
    uint8_t *end = put_bytes(text, prefix, strlen(prefix));
    end = is_given ? put_bytes(end, given.bytes.data, given.bytes.size)
                   : put_jms_id(end, jms_id_of(properties->subject->envelope));
    return (struct value){VALUE_TEXT, .bytes = {text, (size_t)(end - text)}};
}

static struct value search(struct message_properties *properties, const char *name)
{
    *properties->matcher->work += properties->work_per_search;
    return properties->format->lookup(properties->subject->envelope, properties->payload, name,
                                      &properties->arena, &properties->memo);
}

static void add_to_list(void *arg, struct bytes name, struct value value)
{
    struct message_properties *properties = arg;
    GROW(properties->listed, properties->listed_capacity, properties->listed_count + 1);
    properties->listed[properties->listed_count] =
        (struct named_value){name, value, properties->listed_count};
    properties->listed_count++;
    ++*properties->matcher->work;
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
static void list_by_name(struct message_properties *properties)
{
    const struct format *format = properties->format;
    size_t kept = 0;
    GROW(properties->listed, properties->listed_capacity, 2ULL * SEARCHES_MAX);
    *properties->matcher->work += properties->work_per_search;
    format->visit(properties->subject->envelope, properties->payload, &properties->arena, add_to_list,
                  properties);
    qsort(properties->listed, properties->listed_count, sizeof *properties->listed, compare_places);
    for (size_t i = 0; i < properties->listed_count; i++)
        if (kept == 0 || compare_names(&properties->listed[kept - 1], &properties->listed[i]) != 0)
            properties->listed[kept++] = properties->listed[i];
    properties->listed_count = kept;
}

static struct value find_in_payload(struct message_properties *properties, const char *name)
{
    if (properties->listed == NULL && properties->searches++ < SEARCHES_MAX)
        return search(properties, name);
    if (properties->listed == NULL)
        list_by_name(properties);
    const struct named_value *found =
        bsearch(&(struct named_value){.name = bytes_of_text(name)}, properties->listed,
                properties->listed_count, sizeof *found, compare_names);
    ++*properties->matcher->work;
    return found != NULL ? found->value : (struct value){0};
}

struct value properties_look_up(void *arg, const char *name)
{
    struct message_properties *properties = arg;
    const struct delivery *subject = properties->subject;
    if (subject->history.death != DEATH_NONE && strcmp(name, CAUSE_PROPERTY) == 0)
        return value_of_text(bytes_of_text(subject->history.cause));
    struct value value = strncmp(name, "JMS", 3) == 0 ? header_field(subject, name) : (struct value){0};
    if (value.type != VALUE_NULL)
        return value;
    if (!properties->wants_jms_id || strcmp(name, "JMSMessageID") != 0)
        return find_in_payload(properties, name);
    if (properties->jms_id.type == VALUE_NULL)
        properties->jms_id = as_jms_id(properties, find_in_payload(properties, name));
    return properties->jms_id;
}

void properties_list_names(struct message_properties *properties, void (*visit)(void *arg, struct bytes name),
                           void *arg)
{
    if (properties->listed == NULL)
        list_by_name(properties);
    for (size_t i = 0; i < COUNT_OF(own_names); i++)
        visit(arg, bytes_of_text(own_names[i]));
    for (size_t i = 0; i < properties->listed_count; i++)
        visit(arg, properties->listed[i].name);
}

void properties_begin(struct message_properties *properties, struct matcher *matcher,
                      const struct delivery *subject, struct bytes payload)
{
    const struct format *format = matcher->formats[subject->envelope->format];
    bool measures = format->measure_properties != NULL && payload.size > SMALL_PAYLOAD;
    memset(properties, 0, offsetof(struct message_properties, arena));
    properties->matcher = matcher;
    properties->format = format;
    properties->subject = subject;
    properties->payload = payload;
    properties->work_per_search = 1 + work_to_search(measures ? format->measure_properties(payload)
                                                              : subject->envelope->properties_size);
    arena_init(&properties->arena);
}

void properties_end(struct message_properties *properties)
{
    if (properties->listed != NULL)
        free(properties->listed);
    arena_reset(&properties->arena);
}

bool properties_rule_out(struct message_properties *properties, struct selector_key key)
{
    if (key.name == NULL)
        return false;
    if (!prints_share_name(properties->print, key.print)) {
        struct value value = properties_look_up(properties, key.name);
        *properties->matcher->work += value.type == VALUE_TEXT ? work_to_search(value.bytes.size) : 0;
        properties->print = selector_print(key, value);
    }
    return selector_key_rules_out(key, properties->print);
}

bool properties_matches(struct message_properties *properties, const struct selector *selector)
{
    properties->wants_jms_id = properties->matcher->jms_id_prefix != NULL && selector_has_jms_id(selector);
    bool matches = selector_matches(selector, properties_look_up, properties, properties->matcher->work);
    properties->wants_jms_id = false;
    return matches;
}

bool message_matches(struct matcher *matcher, const struct selector *selector, const struct delivery *subject,
                     struct bytes payload)
{
    struct message_properties properties;
    properties_begin(&properties, matcher, subject, payload);
    bool matches = properties_matches(&properties, selector);
    properties_end(&properties);
    return matches;
}

int matcher_admit(struct matcher *matcher, struct selector *selector, struct error *err)
{
    selector_count_in(selector, &matcher->selector_bytes);
    if (selector != NULL && matcher->selector_bytes > SELECTORS_SIZE_MAX)
        return error_set(err, ERR_LIMIT, "all selectors together can take %d MiB of memory",
                         SELECTORS_SIZE_MAX >> 20);
    return 0;
}
