/* What an import cannot carry of RabbitMQ's export. */
#include "broker/admin/document.h"
#include "broker/protocols/amqp/declarations.h"
#include "common/text.h"

/* As keys of a policy, and behind "x-" as arguments. They say how RabbitMQ stores and places a queue, or when
 * it gives up on a consumer. */
#define HARMLESS_SETTINGS                                                                                    \
    "ha-mode,ha-params,ha-sync-mode,ha-sync-batch-size,ha-promote-on-shutdown,ha-promote-on-failure,ha-"     \
    "policy,"                                                                                                \
    "ha-policy-params,queue-mode,queue-version,queue-master-locator,queue-leader-locator,target-group-size," \
    "quorum-initial-group-size,quorum-target-group-size,max-in-memory-length,max-in-memory-bytes,consumer-"  \
    "timeout"

#define KNOWN_LISTS                                                                                      \
    "users,vhosts,permissions,topic_permissions,parameters,global_parameters,policies,queues,exchanges," \
    "bindings,limits,tags,topics,subscriptions,streams"

static void add(struct unsupported *found, const char *kind, const json_t *item, const char *setting)
{
    const char *vhost = json_text_at(item, "vhost", NULL);
    char line[2 * ERROR_TEXT_MAX + 64];
    if (found->count++ >= UNSUPPORTED_NAMED_MAX)
        return;
    snprintf(line, sizeof line, "%.40s '%.255s'%s%.200s%s: %.500s", kind, json_text_at(item, "name", ""),
             vhost != NULL ? " in '" : "", vhost != NULL ? vhost : "", vhost != NULL ? "'" : "", setting);
    json_array_append_new(found->names, json_of_text(line));
}

static void add_valued(struct unsupported *found, const char *kind, const json_t *item, const char *key,
                       const char *value)
{
    struct error setting;
    error_format(&setting, "%.200s = %.200s", key, value);
    add(found, kind, item, setting.text);
}

static bool is_harmless(const char *key, const json_t *value)
{
    const char *text = json_string_value(value);
    return text_list_has(HARMLESS_SETTINGS, key) ||
           (strcmp(key, "dead-letter-strategy") == 0 && text != NULL && strcmp(text, "at-most-once") == 0);
}

static void check_policy(struct unsupported *found, const char *kind, const json_t *item, json_t *definition)
{
    if (!json_is_object(definition))
        add(found, kind, item, "its definition cannot be read");
    for (void *at = json_object_iter(definition); at != NULL; at = json_object_iter_next(definition, at))
        if (!is_harmless(json_object_iter_key(at), json_object_iter_value(at)))
            add(found, kind, item, json_object_iter_key(at));
}

static void check_user_policy(struct unsupported *found, const json_t *item)
{
    check_policy(found, "policy", item, json_object_get(item, "definition"));
}

/* Shovels and federation are parameters. Their values have passwords, so they are not shown. */
static void check_parameter(struct unsupported *found, const json_t *item)
{
    const char *component = json_text_at(item, "component", "");
    if (strcmp(component, "operator_policy") == 0)
        check_policy(found, "operator policy", item,
                     json_object_get(json_object_get(item, "value"), "definition"));
    else if (strcmp(component, "vhost-limits") != 0)
        add(found, "parameter", item, component);
}

static void check_vhost(struct unsupported *found, const json_t *item)
{
    const char *type = json_text_at(json_object_get(item, "metadata"), "default_queue_type",
                                    json_text_at(item, "default_queue_type", "classic"));
    if (!text_list_has("classic,undefined", type))
        add_valued(found, "virtual host", item, "default_queue_type", type);
}

static void check_arguments(struct unsupported *found, const char *kind, const json_t *item)
{
    json_t *arguments = json_object_get(item, "arguments");
    for (void *at = json_object_iter(arguments); at != NULL; at = json_object_iter_next(arguments, at)) {
        const char *key = json_object_iter_key(at);
        if (!declaration_knows_argument(key) &&
            !(strncmp(key, "x-", 2) == 0 && is_harmless(key + 2, json_object_iter_value(at))))
            add(found, kind, item, key);
    }
}

static void check_queue(struct unsupported *found, const json_t *item)
{
    const char *type = json_text_at(json_object_get(item, "arguments"), "x-queue-type",
                                    json_text_at(item, "type", "classic"));
    if (!text_list_has("classic,quorum,rabbit_classic_queue,rabbit_quorum_queue", type))
        add_valued(found, "queue", item, "x-queue-type", type);
    check_arguments(found, "queue", item);
}

static void check_exchange(struct unsupported *found, const json_t *item)
{
    const char *type = json_text_at(item, "type", "direct");
    struct exchange_declaration declaration = {0};
    if (exchange_declaration_read(&declaration, type, (struct bytes){0}, ERROR_IGNORED) != 0 &&
        !declaration.settings.is_delayed)
        add_valued(found, "exchange", item, "type", type);
    check_arguments(found, "exchange", item);
}

/* The export of one virtual host has that host's own settings at its top. */
static void check_top(struct unsupported *found, json_t *document)
{
    json_t *vhost = json_pack("{ss sO*}", "name", json_text_at(document, "original_vhost_name", ""),
                              "metadata", json_object_get(document, "metadata"));
    check_vhost(found, vhost);
    json_decref(vhost);
    for (void *at = json_object_iter(document); at != NULL; at = json_object_iter_next(document, at)) {
        const char *key = json_object_iter_key(at);
        const json_t *value = json_object_iter_value(at);
        if (json_array_size(value) > 0
                ? text_list_has(KNOWN_LISTS, key)
                : json_object_size(value) == 0 || text_list_has("metadata,limits", key))
            continue;
        json_t *section = json_pack("{ss}", "name", key);
        add(found, "section", section, "it is unknown, or no list");
        json_decref(section);
    }
}

struct unsupported unsupported_find(json_t *document)
{
    static const struct {
        const char *list;
        void (*check)(struct unsupported *found, const json_t *item);
    } checks[] = {
        {"vhosts", check_vhost}, {"policies", check_user_policy}, {"parameters", check_parameter},
        {"queues", check_queue}, {"exchanges", check_exchange},
    };
    struct unsupported found = {json_array(), 0};
    check_top(&found, document);
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        const json_t *list = json_object_get(document, checks[i].list);
        for (size_t index = 0; index < json_array_size(list); index++)
            checks[i].check(&found, json_array_get(list, index));
    }
    return found;
}
