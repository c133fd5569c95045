#include "broker/bridge/settings.h"

#include "broker/model/conventions.h"
#include "broker/model/names.h"
#include "broker/model/stream.h"
#include "common/memory.h"
#include "proto/frame.h"

#include <strings.h>

#define SECTION_WORD "bridge"
#define SEPARATORS " \t:"

enum {
    PORT_STOMP = 61613,
    PORT_AMQP = 5672,
    HOPS_USUALLY = 8,
};

static char *trim(char *text)
{
    text += strspn(text, " \t");
    for (size_t size = strlen(text); size > 0 && strchr(" \t", text[size - 1]) != NULL; size--)
        text[size - 1] = '\0';
    return text;
}

static int parse_names(const struct option_spec *spec, const char *text, void *field, struct error *err)
{
    struct name_list *list = field;
    if (strlen(text) >= sizeof list->space)
        return error_set(err, ERR_LIMIT, "the list can have %zu bytes", sizeof list->space - 1);
    TEXT_COPY(list->space, text);
    list->count = 0;
    for (char *rest = list->space; rest != NULL;) {
        if (list->count == COUNT_OF(list->at))
            return error_set(err, ERR_LIMIT, "the list can have %zu names", COUNT_OF(list->at));
        const char *name = list->at[list->count++] = trim(strsep(&rest, ","));
        if (strstr(name, "://") != NULL || text_begins_with(name, "TandemQ."))
            return error_set(err, ERR_INVALID, "a bridge cannot be for %s", name);
        int rc = name_check_configured((struct destination){(enum destination_kind)spec->least, "", name},
                                       true, err);
        if (rc != 0)
            return rc;
    }
    return 0;
}

void name_list_format(const void *field, char out[OPTION_TEXT_MAX])
{
    const struct name_list *list = field;
    size_t size = 0;
    out[0] = '\0';
    for (size_t i = 0; i < list->count; i++)
        size += (size_t)snprintf(out + size, OPTION_TEXT_MAX - size, "%s%s", i > 0 ? "," : "", list->at[i]);
}

static const struct option_type option_names = {"A,B,C", parse_names, name_list_format};

#define KEY(name, field, type, least, most)                                                    \
    {                                                                                          \
        name, offsetof(struct bridge_settings, field), &(type), NULL, NULL, least, most, false \
    }

static const struct option_spec specs[] = {
    KEY("to-nameservers", nameservers, option_addresses, PORT_NAMESERVER, 0),
    KEY("to-group", group, option_label, 0, 0),
    KEY("to-brokers", brokers, option_addresses, PORT_NATIVE, 0),
    KEY("from-activemq", activemq, option_addresses, PORT_STOMP, 0),
    KEY("from-rabbitmq", rabbitmq, option_addresses, PORT_AMQP, 0),
    KEY("queues", queues, option_names, KIND_QUEUE, 0),
    KEY("topics", topics, option_names, KIND_TOPIC, 0),
    KEY("on-demand", on_demand, option_switch, 0, 0),
    KEY("max-hops", max_hops, option_count, 1, TRAIL_SITES_MAX),
    KEY("virtual-host", virtual_host, option_text, 0, 0),
    KEY("user", user, option_text, 0, 0),
    KEY("password-file", password_file, option_file, 0, 0),
    KEY("tls-ca", tls_ca, option_file, 0, 0),
};

bool section_is_bridge(const char *name)
{
    size_t size = strcspn(name, SEPARATORS);
    return size == strlen(SECTION_WORD) && strncasecmp(name, SECTION_WORD, size) == 0;
}

int bridge_sections_open(struct bridge_sections *sections, const char *name, struct option_section *section,
                         struct error *err)
{
    static const struct option_table table = {.specs = specs, .count = COUNT_OF(specs)};
    name += strlen(SECTION_WORD);
    name += strspn(name, SEPARATORS);
    if (!text_is_label(name) || strpbrk(name, ".:") != NULL)
        return error_set(err, ERR_INVALID, "a bridge needs a name of 1 to %d letters, digits, _ and -",
                         LABEL_MAX);
    for (size_t i = 0; i < sections->count; i++)
        if (strcmp(sections->at[i]->name, name) == 0)
            return error_set(err, ERR_INVALID, "there is a bridge %s already", name);
    if (sections->count == BRIDGES_MAX)
        return error_set(err, ERR_LIMIT, "a broker can have %d bridges", BRIDGES_MAX);
    struct bridge_settings *settings = sections->at[sections->count++] = NEW(struct bridge_settings);
    TEXT_COPY(settings->name, name);
    *section = (struct option_section){&table, settings, &settings->given};
    return 0;
}

static int check_forwarder(struct bridge_settings *settings, struct error *err)
{
    if (settings->nameservers.count > 0 && settings->group[0] == '\0')
        return error_set(err, ERR_INVALID, "to-nameservers needs to-group");
    if (settings->tls_ca[0] != '\0')
        return error_set(err, ERR_INVALID, "another group is called with the broker's own --tls-ca");
    if (settings->max_hops == 0)
        settings->max_hops = HOPS_USUALLY;
    return 0;
}

static int check_drain(const struct bridge_settings *settings, struct error *err)
{
    if (settings->topics.count > 0 || settings->on_demand || settings->max_hops != 0 ||
        settings->group[0] != '\0')
        return error_set(err, ERR_INVALID,
                         "topics, on-demand, max-hops and to-group are for a bridge to another group");
    for (size_t i = 0; settings->kind == BRIDGE_RABBITMQ && i < settings->queues.count; i++)
        if (name_is_pattern((struct destination){KIND_QUEUE, "", settings->queues.at[i]}))
            return error_set(err, ERR_INVALID, "RabbitMQ has no wildcards; name each queue");
    for (size_t i = 0; i < settings->queues.count; i++)
        for (size_t before = 0; before < i; before++)
            if (strcmp(settings->queues.at[before], settings->queues.at[i]) == 0)
                return error_set(err, ERR_INVALID, "it names the queue %s twice", settings->queues.at[i]);
    return 0;
}

static int complete(struct bridge_settings *settings, struct error *err)
{
    int ends = (settings->nameservers.count > 0) + (settings->brokers.count > 0) +
               (settings->activemq.count > 0) + (settings->rabbitmq.count > 0);
    settings->kind = settings->activemq.count > 0   ? BRIDGE_ACTIVEMQ
                     : settings->rabbitmq.count > 0 ? BRIDGE_RABBITMQ
                                                    : BRIDGE_FORWARD;
    if (ends != 1)
        return error_set(
            err, ERR_INVALID,
            "it needs exactly one of to-nameservers, to-brokers, from-activemq and from-rabbitmq");
    if (settings->queues.count + settings->topics.count == 0)
        return error_set(err, ERR_INVALID, "it names no queues and no topics");
    if (settings->virtual_host[0] != '\0' && settings->kind != BRIDGE_RABBITMQ)
        return error_set(err, ERR_INVALID, "virtual-host needs from-rabbitmq");
    if ((settings->user[0] == '\0') != (settings->password_file[0] == '\0') ||
        strlen(settings->user) > USER_NAME_MAX)
        return error_set(err, ERR_INVALID, "user, of at most %d bytes, and password-file go together",
                         USER_NAME_MAX);
    int rc = settings->kind == BRIDGE_FORWARD ? check_forwarder(settings, err) : check_drain(settings, err);
    if (rc != 0 || settings->password_file[0] == '\0')
        return rc;
    rc = secret_read(settings->password, settings->password_file, err);
    return rc != 0 ? error_wrap(err, rc, "password-file") : 0;
}

int bridge_sections_complete(struct bridge_sections *sections, struct error *err)
{
    for (size_t i = 0; i < sections->count; i++) {
        int rc = complete(sections->at[i], err);
        if (rc != 0)
            return error_wrap(err, rc, "[bridge %s]", sections->at[i]->name);
    }
    return 0;
}

void bridge_sections_print(const struct bridge_sections *sections, FILE *out)
{
    char line[2 * OPTION_TEXT_MAX];
    for (size_t i = 0; i < sections->count; i++) {
        const struct bridge_settings *settings = sections->at[i];
        fprintf(out, "\n[" SECTION_WORD " %s]\n", settings->name);
        for (size_t key = 0; key < COUNT_OF(specs); key++)
            if ((settings->given >> key & 1) != 0 && options_format(&specs[key], settings, line, sizeof line))
                fprintf(out, "%s\n", line);
    }
}

void bridge_sections_release(struct bridge_sections *sections)
{
    while (sections->count > 0)
        free(sections->at[--sections->count]);
}

static bool is_brokers_own(const char *name)
{
    return text_begins_with(name, "TandemQ.") || text_begins_with(name, "ActiveMQ.");
}

static bool is_listed(const struct bridge_settings *settings, struct destination destination)
{
    const struct name_list *list = destination.kind == KIND_TOPIC ? &settings->topics : &settings->queues;
    bool is_own = is_brokers_own(destination.name);
    for (size_t i = 0; destination.kind <= KIND_TOPIC && i < list->count; i++)
        if (strcmp(list->at[i], destination.name) == 0 ||
            (!is_own &&
             destination_matches((struct destination){destination.kind, "", list->at[i]}, destination)))
            return true;
    return false;
}

/* The far side fills its own queues of a virtual topic that crosses. */
bool bridge_covers(const struct bridge_settings *settings, struct destination destination)
{
    struct destination feeder = {KIND_TOPIC, "", name_of_feeder(destination)};
    return is_listed(settings, destination) && (feeder.name == NULL || !is_listed(settings, feeder));
}

bool bridge_passes_over(const struct bridge_settings *settings, struct destination destination)
{
    return is_brokers_own(destination.name) && !is_listed(settings, destination);
}
