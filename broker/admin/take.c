/* An item of the document as a definition. */
#include "broker/admin/document.h"
#include "broker/admin/fields.h"
#include "broker/core/access/access.h"
#include "broker/core/dispatch/dispatch.h"
#include "broker/core/exchange/exchange.h"
#include "broker/core/queue/queue.h"
#include "broker/core/stream/stream.h"
#include "broker/model/names.h"
#include "broker/protocols/amqp/declarations.h"
#include "broker/session/password.h"
#include "common/text.h"

#include <sodium.h>

#define CENTURY_MS (100LL * 366 * 24 * 3600 * 1000) /* the longest that a stream keeps messages */

static int read_fields(const struct import_pass *pass, const struct json_field *fields, size_t count,
                       struct error *err)
{
    return json_read_fields(pass->item, fields, count, pass->is_own, err);
}

/* Data goes into `space`. */
static bool read_value(struct value *value, const json_t *json, uint8_t space[BINDING_SIZE_MAX])
{
    const char *base64 = json_text_at(json, "base64", NULL);
    size_t size = 0;
    if (json_is_string(json))
        *value = (struct value){VALUE_TEXT, .bytes = bytes_of_text(json_string_value(json))};
    else if (json_is_integer(json))
        *value = (struct value){VALUE_INTEGER, .integer = json_integer_value(json)};
    else if (json_is_real(json))
        *value = (struct value){VALUE_REAL, .real = json_real_value(json)};
    else if (json_is_boolean(json))
        *value = (struct value){VALUE_FLAG, .flag = json_is_true(json)};
    else if (base64 != NULL && sodium_base642bin(space, BINDING_SIZE_MAX, base64, strlen(base64), NULL, &size,
                                                 NULL, sodium_base64_VARIANT_ORIGINAL) == 0)
        *value = (struct value){VALUE_DATA, .bytes = {space, size}};
    else
        *value = (struct value){0};
    return value->type != VALUE_NULL || json_is_null(json);
}

static int read_arguments(struct import_pass *pass, json_t *arguments, struct error *err)
{
    uint8_t space[BINDING_SIZE_MAX];
    struct value value;
    if (arguments != NULL && (!json_is_object(arguments) || json_object_size(arguments) > CONDITIONS_MAX))
        return error_set(err, ERR_INVALID, "'arguments' must be an object of at most %d", CONDITIONS_MAX);
    for (void *at = json_object_iter(arguments); at != NULL; at = json_object_iter_next(arguments, at)) {
        const char *name = json_object_iter_key(at);
        if (strlen(name) > SHORT_TEXT_MAX || !read_value(&value, json_object_iter_value(at), space))
            return error_set(err, ERR_INVALID, "the argument '%.100s' is nested, or its name too long", name);
        field_add(&pass->table, name, value);
    }
    return 0;
}

/* In a document of our own an unknown argument is a slip. Those that are left in RabbitMQ's are harmless. */
static int read_known_arguments(struct import_pass *pass, json_t *arguments, struct error *err)
{
    for (void *at = json_object_iter(arguments); pass->is_own && at != NULL;
         at = json_object_iter_next(arguments, at))
        if (!declaration_knows_argument(json_object_iter_key(at)))
            return error_set(err, ERR_INVALID, "the argument '%.100s' is unknown", json_object_iter_key(at));
    return read_arguments(pass, arguments, err);
}

static int read_place(const struct import_pass *pass, struct destination *place, enum destination_kind kind,
                      const char *vhost, const char *name, struct error *err)
{
    if (vhost[0] == '\0' && pass->vhost == NULL)
        return error_set(err, ERR_INVALID,
                         "the document does not say which virtual host it is of; name that with --vhost, or "
                         "the parameter vhost");
    if (vhost[0] != '\0' && pass->is_vhost_given && strcmp(vhost, pass->vhost) != 0)
        return error_set(err, ERR_INVALID,
                         "it is of the virtual host '%.100s'; --vhost is for a document that names none",
                         vhost);
    vhost = vhost[0] != '\0' ? vhost : pass->vhost;
    *place = (struct destination){kind, vhost_from_text(vhost), name};
    if (!text_is_printable(name, DESTINATION_NAME_MAX))
        return error_set(err, ERR_INVALID, "a name must be 1 to %d bytes of printable UTF-8",
                         DESTINATION_NAME_MAX);
    return vhost_check(vhost, pass->admin->config->amqp_virtual_hosts, err);
}

static struct error plan_key(unsigned kind, struct destination place)
{
    struct error key;
    _Static_assert(sizeof key.text >= 2 * (size_t)DESTINATION_NAME_MAX + 2, "both names fit");
    error_format(&key, "%s%c%s", place.vhost, '\1' + (int)kind, place.name);
    return key;
}

static bool is_planned(const struct import_pass *pass, unsigned kind, struct destination place)
{
    return json_object_get(pass->planned, plan_key(kind, place).text) != NULL;
}

static int plan(const struct import_pass *pass, unsigned kind, struct destination place, struct error *err)
{
    if (pass->only_checks && is_planned(pass, kind, place))
        return error_set(err, ERR_INVALID, "it is listed twice");
    json_object_set_new_nocheck(pass->planned, plan_key(kind, place).text, json_null());
    return 0;
}

static int report_difference(const char *difference, struct error *err)
{
    return difference == NULL ? 0 : error_set(err, ERR_IN_USE, "it exists, and differs in '%s'", difference);
}

static int take_user(struct import_pass *pass, struct error *err)
{
    struct user_spec spec = {NULL, "", {"", "", ""}, false, ""};
    struct user *checked = NULL;
    const struct json_field fields[] = {
        {"name", .text = &spec.name},
        {"password_hash", .text = &spec.password_hash},
        {"read", .text = &spec.rights[RIGHT_READ]},
        {"write", .text = &spec.rights[RIGHT_WRITE]},
        {"admin", .text = &spec.rights[RIGHT_ADMIN]},
        {"monitor", .flag = &spec.is_monitor},
    };
    int rc = read_fields(pass, fields, COUNT_OF(fields), err);
    if (rc == 0)
        rc = admin_check_user_name(pass->admin, spec.name, err);
    if (rc != 0)
        return rc;
    if (spec.password_hash[0] != '\0' && !password_hash_is_usable(spec.password_hash))
        return error_set(err, ERR_INVALID, "'password_hash' is not an Argon2id hash of a usual cost");
    /* No document has the signing key, so a user that is replaced keeps its own. */
    const struct user *old = account_find(pass->core->accounts, spec.name);
    spec.signing_key = old != NULL ? old->spec.signing_key : NULL;
    rc = pass->only_checks ? user_new(&checked, &spec, err) : account_put(pass->core->accounts, &spec, err);
    user_unref(checked);
    return rc;
}

static int take_destination(const struct import_pass *pass, struct destination destination, struct error *err)
{
    return pass->only_checks ? name_check(destination, false, err)
                             : destination_create(pass->core->queues, NULL, destination, err);
}

static int take_queue(struct import_pass *pass, struct error *err)
{
    const char *name = NULL;
    const char *vhost = "";
    bool is_declared = true;
    json_t *arguments = NULL;
    struct queue_declaration declaration = {.settings = QUEUE_SETTINGS_UNSET};
    struct queue_settings *settings = &declaration.settings;
    struct queue_facts facts;
    struct destination place;
    settings->is_durable = true;
    const struct json_field fields[] = {
        {"name", .text = &name},
        {"vhost", .text = &vhost},
        {"declared", .flag = &is_declared},
        {"durable", .flag = &settings->is_durable},
        {"auto_delete", .flag = &settings->is_auto_delete},
        {"arguments", .other = &arguments},
    };
    if (read_fields(pass, fields, COUNT_OF(fields), err) != 0 ||
        read_place(pass, &place, KIND_QUEUE, vhost, name, err) != 0 ||
        read_known_arguments(pass, arguments, err) != 0 || plan(pass, DEFINED_QUEUE, place, err) != 0 ||
        queue_declaration_read(&declaration, buffer_bytes(&pass->table), err) != 0)
        return ERR_INVALID;
    /* RabbitMQ may give the type beside the arguments, for a queue that has it by default. */
    settings->is_quorum |= text_list_has("quorum,rabbit_quorum_queue", json_text_at(pass->item, "type", ""));
    if (!is_declared && (place.vhost[0] != '\0' || pass->table.size > 0))
        return error_set(err, ERR_INVALID, "only a declared queue has a virtual host or arguments");
    if (!is_declared)
        return take_destination(pass, (struct destination){KIND_QUEUE, "", name}, err);
    if (queue_inspect(pass->core->queues, place, &facts))
        return report_difference(
            facts.owner != NULL ? "exclusive" : queue_settings_differ(settings, facts.declared), err);
    return pass->only_checks ? 0 : queue_declare(pass->core->queues, NULL, place, settings, NULL, err);
}

static int take_topic(struct import_pass *pass, struct error *err)
{
    const char *name = NULL;
    int rc = read_fields(pass, &(struct json_field){"name", .text = &name}, 1, err);
    return rc != 0 ? rc : take_destination(pass, (struct destination){KIND_TOPIC, "", name}, err);
}

static int take_exchange(struct import_pass *pass, struct error *err)
{
    const char *name = NULL;
    const char *vhost = "";
    const char *type = NULL;
    json_t *arguments = NULL;
    struct exchange_declaration declaration = {.settings.is_durable = true};
    struct exchange_settings *settings = &declaration.settings;
    struct destination place;
    const struct json_field fields[] = {
        {"name", .text = &name},
        {"vhost", .text = &vhost},
        {"type", .text = &type},
        {"durable", .flag = &settings->is_durable},
        {"auto_delete", .flag = &settings->is_auto_delete},
        {"internal", .flag = &settings->is_internal},
        {"arguments", .other = &arguments},
    };
    if (read_fields(pass, fields, COUNT_OF(fields), err) != 0 ||
        read_place(pass, &place, KIND_EXCHANGE, vhost, name, err) != 0 ||
        read_known_arguments(pass, arguments, err) != 0 || plan(pass, DEFINED_EXCHANGE, place, err) != 0 ||
        exchange_declaration_read(&declaration, type, buffer_bytes(&pass->table), err) != 0)
        return ERR_INVALID;
    const struct exchange_settings *current = exchange_inspect(pass->core->exchanges, place);
    current = current != NULL ? current : standard_exchange(name);
    if (current != NULL && exchange_settings_differ(settings, current) != NULL)
        return report_difference(exchange_settings_differ(settings, current), err);
    return pass->only_checks ? 0 : exchange_declare(pass->core->exchanges, NULL, place, settings, err);
}

static int check_end(const struct import_pass *pass, enum definition_kind kind, struct destination place,
                     struct error *err)
{
    struct queue_facts facts;
    bool exists = kind == DEFINED_QUEUE ? queue_inspect(pass->core->queues, place, &facts)
                                        : exchange_inspect(pass->core->exchanges, place) != NULL ||
                                              standard_exchange(place.name) != NULL;
    if (exists || is_planned(pass, kind, place))
        return 0;
    return error_set(err, ERR_NOT_FOUND, "no %s '%s'", kind == DEFINED_QUEUE ? "queue" : "exchange",
                     place.name);
}

/* A key that is not UTF-8 is written as other such values are. */
static int read_key(short_text key, const json_t *json, struct error *err)
{
    uint8_t space[BINDING_SIZE_MAX];
    struct value value = {VALUE_TEXT, .bytes = bytes_of_text("")};
    if ((json != NULL && !read_value(&value, json, space)) || value.type < VALUE_TEXT ||
        value.bytes.size > SHORT_TEXT_MAX)
        return error_set(err, ERR_INVALID, "'routing_key' must be a string of at most %d bytes",
                         SHORT_TEXT_MAX);
    *put_bytes((uint8_t *)key, value.bytes.data, value.bytes.size) = '\0';
    return 0;
}

static int take_binding(struct import_pass *pass, struct error *err)
{
    struct core *core = pass->core;
    const char *source = NULL;
    const char *vhost = "";
    const char *kind = "queue";
    json_t *arguments = NULL;
    struct binding_conditions conditions;
    json_t *given_key = NULL;
    short_text key;
    struct binding_spec spec = {.key = key};
    const struct json_field fields[] = {
        {"source", .text = &source},           {"vhost", .text = &vhost},
        {"destination", .text = &spec.target}, {"destination_type", .text = &kind},
        {"routing_key", .other = &given_key},  {"arguments", .other = &arguments},
    };
    if (read_fields(pass, fields, COUNT_OF(fields), err) != 0 ||
        read_place(pass, &spec.exchange, KIND_EXCHANGE, vhost, spec.target, err) != 0 ||
        read_place(pass, &spec.exchange, KIND_EXCHANGE, vhost, source, err) != 0 ||
        read_key(key, given_key, err) != 0 || read_arguments(pass, arguments, err) != 0)
        return ERR_INVALID;
    spec.leads_to_exchange = strcmp(kind, "exchange") == 0;
    if (!spec.leads_to_exchange && strcmp(kind, "queue") != 0)
        return error_set(err, ERR_INVALID, "'destination_type' must be queue or exchange");
    if (check_end(pass, DEFINED_EXCHANGE, spec.exchange, err) != 0 ||
        check_end(pass, spec.leads_to_exchange ? DEFINED_EXCHANGE : DEFINED_QUEUE, binding_target(&spec),
                  err) != 0)
        return ERR_NOT_FOUND;
    if (pass->only_checks)
        return 0;
    int rc = standard_exchanges_declare(pass->admin->host, spec.exchange.vhost, err);
    if (rc == 0 && binding_conditions_read(&spec, &conditions, buffer_bytes(&pass->table),
                                           exchange_inspect(core->exchanges, spec.exchange), err) != 0)
        return ERR_INVALID;
    return rc != 0 ? rc : binding_add(core->exchanges, NULL, &spec, err);
}

static int take_subscription(struct import_pass *pass, struct error *err)
{
    struct consumer_spec spec = {
        {KIND_TOPIC, "", NULL}, "", {.client_id = "", .is_durable = true}, .user = NULL};
    const struct json_field fields[] = {
        {"name", .text = &spec.subscriber.name},         {"client_id", .text = &spec.subscriber.client_id},
        {"topic", .text = &spec.destination.name},       {"selector", .text = &spec.selector},
        {"no_local", .flag = &spec.subscriber.no_local},
    };
    int rc = read_fields(pass, fields, COUNT_OF(fields), err);
    return rc != 0 ? rc : subscription_declare(pass->core->dispatcher, &spec, pass->only_checks, err);
}

/* Null or absent, it leaves the number as it is. */
static int read_number(uint64_t *number, const json_t *json, const char *key, json_int_t least,
                       json_int_t most, struct error *err)
{
    if (json == NULL || json_is_null(json))
        return 0;
    if (!json_is_integer(json) || json_integer_value(json) < least || json_integer_value(json) > most)
        return error_set(err, ERR_INVALID, "'%s' must be a number from %lld to %lld", key, least, most);
    *number = (uint64_t)json_integer_value(json);
    return 0;
}

static const char *stream_settings_differ(struct stream_settings wanted, struct stream_settings current)
{
    return wanted.partitions != 0 && wanted.partitions != current.partitions ? "partitions"
           : wanted.keep_ms != current.keep_ms                               ? "keep_ms"
           : wanted.keep_bytes != current.keep_bytes                         ? "keep_bytes"
                                                                             : NULL;
}

static int take_stream(struct import_pass *pass, struct error *err)
{
    const char *name = NULL;
    json_t *numbers[3] = {NULL};
    uint64_t partitions = 0;
    struct stream_settings settings = STREAM_SETTINGS_UNSET;
    const struct json_field fields[] = {
        {"name", .text = &name},
        {"partitions", .other = &numbers[0]},
        {"keep_ms", .other = &numbers[1]},
        {"keep_bytes", .other = &numbers[2]},
    };
    if (read_fields(pass, fields, COUNT_OF(fields), err) != 0 ||
        name_check((struct destination){KIND_STREAM, "", name}, false, err) != 0 ||
        read_number(&partitions, numbers[0], "partitions", 1, STREAM_PARTITIONS_MAX, err) != 0 ||
        read_number(&settings.keep_ms, numbers[1], "keep_ms", 0, CENTURY_MS, err) != 0 ||
        read_number(&settings.keep_bytes, numbers[2], "keep_bytes", 0, INT64_MAX, err) != 0 ||
        plan(pass, SECTION_STREAMS, (struct destination){KIND_QUEUE, "", name}, err) != 0)
        return ERR_INVALID;
    settings.partitions = (uint32_t)partitions;
    const struct stream *stream = stream_find(pass->core->streams, name);
    if (stream != NULL)
        return report_difference(stream_settings_differ(settings, stream_inspect(stream).declared), err);
    return pass->only_checks ? 0 : stream_declare(pass->core->streams, NULL, name, &settings, err);
}

int document_take(struct import_pass *pass, unsigned section, json_t *item, struct error *err)
{
    static int (*const takers[SECTIONS])(struct import_pass * pass, struct error * err) = {
        [DEFINED_USER] = take_user,       [DEFINED_QUEUE] = take_queue,
        [DEFINED_TOPIC] = take_topic,     [DEFINED_EXCHANGE] = take_exchange,
        [DEFINED_BINDING] = take_binding, [DEFINED_SUBSCRIPTION] = take_subscription,
        [SECTION_STREAMS] = take_stream,
    };
    pass->item = item;
    int rc = takers[section](pass, err);
    buffer_release(&pass->table);
    return rc;
}
