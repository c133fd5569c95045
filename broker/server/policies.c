#include "broker/server/policies.h"

#include "broker/model/conventions.h"
#include "broker/model/names.h"
#include "broker/model/stream.h"
#include "common/memory.h"
#include "common/text.h"

#include <strings.h>

#define YEAR_MS (366ULL * 24 * 3600 * 1000)

struct policy_section {
    enum destination_kind kind;
    char pattern[DESTINATION_NAME_MAX + 1];
    const struct option_table *keys;
    uint64_t given;
    struct policy policy;
    char dead_letter_queue[DESTINATION_NAME_MAX + 1]; /* empty: off */
};

static const char *const when_full_words[] = {
    [OVERFLOW_HOLD] = "hold", [OVERFLOW_REFUSE] = "refuse", [OVERFLOW_DROP_OLDEST] = "drop-oldest"};

static int parse_when_full(const struct option_spec *spec, const char *text, void *field, struct error *err)
{
    (void)spec;
    for (enum overflow each = 0; each < COUNT_OF(when_full_words); each++) {
        if (when_full_words[each] != NULL && strcasecmp(text, when_full_words[each]) == 0) {
            *(enum overflow *)field = each;
            return 0;
        }
    }
    return error_set(err, ERR_INVALID, "'%s' is not hold, refuse or drop-oldest", text);
}

static void format_when_full(const void *field, char out[OPTION_TEXT_MAX])
{
    text_copy(out, OPTION_TEXT_MAX, when_full_words[*(const enum overflow *)field]);
}

static int parse_queue_name(const struct option_spec *spec, const char *text, void *field, struct error *err)
{
    (void)spec;
    if (strcmp(text, SCHEDULE_NAME) == 0)
        return error_set(err, ERR_INVALID, "%s cannot take dead letters", text);
    if (strcasecmp(text, "none") == 0 || strcasecmp(text, "false") == 0 || strcasecmp(text, "no") == 0)
        return error_set(err, ERR_INVALID, "to drop dead messages, write off");
    int rc = name_check_configured((struct destination){KIND_QUEUE, "", text}, false, err);
    if (rc == 0)
        text_copy(field, DESTINATION_NAME_MAX + 1, strcasecmp(text, "off") == 0 ? "" : text);
    return rc;
}

static void format_queue_name(const void *field, char out[OPTION_TEXT_MAX])
{
    text_copy(out, OPTION_TEXT_MAX, *(const char *)field == '\0' ? "off" : field);
}

static const struct option_type option_when_full = {"HOW", parse_when_full, format_when_full};
static const struct option_type option_queue_name = {"NAME", parse_queue_name, format_queue_name};

#define KEY(name, field, type, most)                                                      \
    {                                                                                     \
        name, offsetof(struct policy_section, field), &(type), NULL, NULL, 0, most, false \
    }

static const struct option_spec specs[] = {
    KEY("max-messages", policy.queue.stored.messages, option_count, 0),
    KEY("max-size", policy.queue.stored.bytes, option_size, 0),
    KEY("when-full", policy.queue.stored.overflow, option_when_full, 0),
    KEY("subscriber-backlog", policy.queue.subscriber_backlog, option_size, 0),
    KEY("delivery-limit", policy.queue.delivery_limit, option_count, UINT32_MAX),
    KEY("dead-letter-queue", dead_letter_queue, option_queue_name, 0),
    KEY("dead-letter-expired", policy.queue.dead_letter_expired, option_switch, 0),
    KEY("dead-letter-non-persistent", policy.queue.dead_letter_non_persistent, option_switch, 0),
    KEY("max-ttl", policy.queue.max_ttl_ms, option_duration, 100 * YEAR_MS),
    KEY("remove-idle-after", policy.queue.idle_limit_ms, option_duration, 100 * YEAR_MS),
};

static const struct option_spec stream_specs[] = {
    KEY("partitions", policy.stream.partitions, option_count, STREAM_PARTITIONS_MAX),
    KEY("keep-for", policy.stream.keep_ms, option_duration, 100 * YEAR_MS),
    KEY("keep-size", policy.stream.keep_bytes, option_size, 0),
};

static int read_name(const char *name, struct destination *pattern, struct error *err)
{
    static const enum destination_kind kinds[] = {KIND_QUEUE, KIND_TOPIC, KIND_STREAM};
    size_t size = strcspn(name, " \t:");
    pattern->vhost = "";
    pattern->name = name + size + strspn(name + size, " \t:");
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        pattern->kind = kinds[i];
        if (size == strlen(kind_text(kinds[i])) && strncasecmp(name, kind_text(kinds[i]), size) == 0)
            return name_check_configured(*pattern, true, err);
    }
    return error_set(err, ERR_INVALID,
                     "unknown section [%s]; there are [queue PATTERN], [topic PATTERN], [stream PATTERN] and "
                     "[bridge NAME]",
                     name);
}

int policies_open_section(struct policies *policies, const char *name, struct option_section *result,
                          struct error *err)
{
    static const struct option_table table = {.specs = specs, .count = COUNT_OF(specs)};
    static const struct option_table stream_table = {.specs = stream_specs, .count = COUNT_OF(stream_specs)};
    struct destination pattern;
    int rc = read_name(name, &pattern, err);
    if (rc != 0)
        return rc;
    if (strchr("\"'", pattern.name[0]) != NULL)
        return error_set(err, ERR_INVALID, "write the section's pattern without quotes");
    if (policies->count == POLICIES_MAX)
        return error_set(err, ERR_LIMIT, "the file can have %d sections", POLICIES_MAX);
    struct policy_section *section = policies->sections[policies->count++] = NEW(struct policy_section);
    section->kind = pattern.kind;
    TEXT_COPY(section->pattern, pattern.name);
    section->keys = pattern.kind == KIND_STREAM ? &stream_table : &table;
    *result = (struct option_section){section->keys, section, &section->given};
    return 0;
}

static bool is_given(const struct policy_section *section, size_t index)
{
    return (section->given >> index & 1) != 0;
}

void policies_print(const struct policies *policies, FILE *out)
{
    char line[2 * OPTION_TEXT_MAX];
    for (size_t i = 0; i < policies->count; i++) {
        const struct policy_section *section = policies->sections[i];
        fprintf(out, "\n[%s %s]\n", kind_text(section->kind), section->pattern);
        for (size_t key = 0; key < section->keys->count; key++)
            if (is_given(section, key) &&
                options_format(&section->keys->specs[key], section, line, sizeof line))
                fprintf(out, "%s\n", line);
    }
}

void policies_release(struct policies *policies)
{
    while (policies->count > 0)
        free(policies->sections[--policies->count]);
}

static void apply_key(const struct policy_section *section, const struct option_spec *spec,
                      struct policy *policy)
{
    if (spec->type == &option_queue_name) {
        policy->queue.dead_letter_queue =
            section->dead_letter_queue[0] != '\0' ? section->dead_letter_queue : NULL;
        return;
    }
    if (spec->offset == offsetof(struct policy_section, policy.queue.dead_letter_non_persistent))
        policy->queue.dead_letter_expired_non_persistent = section->policy.queue.dead_letter_non_persistent;
    size_t size = spec->type == &option_switch      ? sizeof(bool)
                  : spec->type == &option_when_full ? sizeof(enum overflow)
                                                    : sizeof(uint64_t);
    memcpy((char *)policy + spec->offset - offsetof(struct policy_section, policy),
           (const char *)section + spec->offset, size);
}

void policies_apply(const struct policies *policies, struct destination destination, struct policy *policy)
{
    /* Queues' messages pass through its subscriptions, which a limit for all topics must not trim. */
    if (destination.kind == KIND_TOPIC && strcmp(destination.name, BRIDGE_CLIENT_ID) == 0)
        return;
    for (size_t i = 0; i < policies->count; i++) {
        const struct policy_section *section = policies->sections[i];
        if (!destination_matches((struct destination){section->kind, "", section->pattern}, destination))
            continue;
        for (size_t key = 0; key < section->keys->count; key++)
            if (is_given(section, key))
                apply_key(section, &section->keys->specs[key], policy);
    }
    /* In the file, 0 stands for no bound. */
    uint64_t *bounds[] = {&policy->queue.stored.messages, &policy->queue.stored.bytes,
                          &policy->queue.idle_limit_ms};
    for (size_t i = 0; i < COUNT_OF(bounds); i++)
        *bounds[i] = *bounds[i] != 0 ? *bounds[i] : UNSET;
}
