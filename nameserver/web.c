#include "nameserver/web.h"

#include "common/json.h"
#include "common/memory.h"
#include "nameserver/catalog.h"

#include <inttypes.h>
#include <stdio.h>

static void respond_with_text(struct http_request *request, unsigned status, const char *text)
{
    http_respond(request, status, "text/plain", bytes_of_text(text));
}

static json_t *json_of_port(uint32_t port)
{
    return port != 0 ? json_integer(port) : json_null();
}

static json_t *json_of_broker(const Cluster__Broker *broker)
{
    if (broker == NULL)
        return json_null();
    return json_pack("{so so so so so so so so sb sb}", "name", json_of_text(broker->name), "host",
                     json_of_text(broker->host), "port", json_of_port(broker->port), "openwire_port",
                     json_of_port(broker->openwire_port), "rocketmq_port",
                     json_of_port(broker->rocketmq_port), "http_port", json_of_port(broker->http_port),
                     "state", json_of_text(broker->state), "epoch", json_of_count(broker->epoch), "serving",
                     broker->serving, "in_sync", broker->in_sync);
}

static json_t *json_of_group(const struct groups *groups, struct holder holder)
{
    const struct group *group = holder.group;
    json_t *object = json_pack(
        "{ss so so sb sb sb}", "name", group->name, "master", json_of_broker(group_master(group)), "slave",
        json_of_broker(group_newest(group, CLUSTER__ROLE__SLAVE)), "default", group == groups_default(groups),
        "draining", group->status.is_draining, "retired", group->status.is_retired);
    if (holder.partitions > 0)
        json_object_set_new(object, "partitions", json_integer(holder.partitions));
    return object;
}

static bool parse_destination(const char *text, Cluster__Destination *destination)
{
    bool is_stream = text_begins_with(text, "stream:");
    if (!is_stream && !text_begins_with(text, "queue:"))
        return false;
    destination->kind = is_stream ? CLUSTER__KIND__STREAM : CLUSTER__KIND__QUEUE;
    destination->name = strchr(text, ':') + 1;
    return catalog_check(destination, ERROR_IGNORED) == 0;
}

static void serve_routes(const struct groups *groups, struct http_request *request)
{
    const char *wanted = http_parameter(request, "group");
    const char *text = http_parameter(request, "destination");
    Cluster__Destination destination = CLUSTER__DESTINATION__INIT;
    if (text != NULL && !parse_destination(text, &destination)) {
        respond_with_text(request, HTTP_BAD_REQUEST, "a destination is queue:NAME or stream:NAME\n");
        return;
    }
    struct holder found[GROUPS_MAX];
    size_t count = catalog_select(groups, wanted, text != NULL ? &destination : NULL, found);
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_of_group(groups, found[i]));
    json_t *answer = json_pack("{so}", "groups", list);
    char *body = json_dumps(answer, JSON_COMPACT);
    ASSERT(body != NULL);
    http_respond(request, HTTP_OK, "application/json", bytes_of_text(body));
    free(body);
    json_decref(answer);
}

static void describe(FILE *out, const char *name, const char *help)
{
    fprintf(out, "# HELP tandemq_nameserver_%s %s\n# TYPE tandemq_nameserver_%s gauge\n", name, help, name);
}

/* A group's name has no character that a label would have to escape. */
static void serve_metrics(const struct nameserver *server, struct http_request *request)
{
    static const struct {
        const char *name;
        const char *help;
    } columns[] = {
        {"brokers", "Brokers that are registered."},
        {"serving", "1 while a master that takes clients is registered."},
        {"destinations", "Queues and streams in the group's catalog."},
        {"epoch", "The epoch in the group record that this name server holds."},
    };
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    ASSERT(out != NULL);
    describe(out, "connections", "Connections of brokers and clients.");
    fprintf(out, "tandemq_nameserver_connections %zu\n", nameserver_connections(server));
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        describe(out, columns[i].name, columns[i].help);
        for (const struct group *group = nameserver_groups(server)->table; group != NULL;
             group = group->by_name.next) {
            const uint64_t values[] = {group->broker_count, group->status.is_serving, group->catalog.count,
                                       group->acceptor.record.epoch};
            if (group_is_known(group))
                fprintf(out, "tandemq_nameserver_%s{group=\"%s\"} %" PRIu64 "\n", columns[i].name,
                        group->name, values[i]);
        }
    }
    ASSERT(fclose(out) == 0);
    http_respond(request, HTTP_OK, "text/plain; version=0.0.4; charset=utf-8",
                 (struct bytes){(uint8_t *)text, size});
    free(text);
}

static void on_request(void *server, struct http_request *request)
{
    const char *path = http_path(request);
    bool wants_routes = strcmp(path, "/routes") == 0;
    if (strcmp(http_method(request), "GET") != 0)
        respond_with_text(request, HTTP_WRONG_METHOD, "a name server takes GET only\n");
    else if (http_stray_parameter(request, wants_routes ? "group,destination" : "") != NULL)
        respond_with_text(request, HTTP_BAD_REQUEST,
                          "the only parameters are group and destination, of /routes\n");
    else if (wants_routes)
        serve_routes(nameserver_groups(server), request);
    else if (strcmp(path, "/metrics") == 0)
        serve_metrics(server, request);
    else if (strcmp(path, "/healthz") == 0)
        respond_with_text(request, HTTP_OK, "alive\n");
    else
        respond_with_text(request, HTTP_NOT_FOUND, "a name server has /routes, /metrics and /healthz\n");
}

static void adopt(void *http, struct conn *conn)
{
    http_adopt(http, conn);
}

int web_open(struct http_server **http, struct loop *loop, struct nameserver *server, struct error *err)
{
    json_set_alloc_funcs(memory_allocate, free);
    int rc = http_open(http, loop, 0, on_request, server, err);
    if (rc == 0)
        nameserver_pass_on_http(server, adopt, *http);
    return rc;
}
