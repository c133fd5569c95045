/* The broker's role and its connections. */
#include "broker/admin/call.h"
#include "broker/session/client.h"

#include <inttypes.h>

void serve_health(struct call *call)
{
    call_answer_with(call, HTTP_OK, "text/plain", bytes_of_text("alive\n"));
}

void serve_master_check(struct call *call)
{
    bool serves = host_takes_clients(call->admin->host);
    call_answer_with(call, serves ? HTTP_OK : HTTP_UNAVAILABLE, "text/plain",
                     bytes_of_text(serves ? "master\n" : "not serving\n"));
}

void serve_readiness(struct call *call)
{
    const struct host *host = call->admin->host;
    struct replica_facts facts = broker_inspect(call->admin->broker).replica;
    bool is_ready =
        !host->is_draining && (host->core != NULL || (facts.is_in_sync && strcmp(facts.role, "slave") == 0));
    call_answer_with(call, is_ready ? HTTP_OK : HTTP_UNAVAILABLE, "text/plain",
                     bytes_of_text(is_ready ? "ready\n" : "neither serving nor in sync\n"));
}

static json_t *json_of_member(const struct member *member)
{
    return member->store_id == 0 ? json_null()
                                 : json_pack("{so so}", "name", json_of_text(member->name), "host",
                                             json_of_text(member->address.host));
}

static json_t *json_of_nameservers(const struct address_list *addresses, const struct replica_facts *facts)
{
    json_t *list = json_array();
    for (size_t i = 0; i < addresses->count; i++) {
        char text[ADDRESS_TEXT_MAX];
        json_array_append_new(list, json_pack("{so sb}", "address",
                                              json_of_text(address_format(text, &addresses->items[i])),
                                              "reachable", facts->reaches[i]));
    }
    return list;
}

static json_t *json_of_bridges(const struct bridge_reports *reports)
{
    json_t *list = json_array();
    for (const struct bridge_report *each = reports->at; each < reports->at + reports->count; each++)
        json_array_append_new(list, json_pack("{ss ss so sI sI}", "name", each->name, "state",
                                              bridge_state_word(each->state), "detail",
                                              json_of_text(each->detail), "moved", (json_int_t)each->moved,
                                              "refused", (json_int_t)each->refused));
    return list;
}

static json_t *json_of_scrub(const struct scrub_report *scrub, const char *repair)
{
    return json_pack("{sI sI sI sI sI sb so so}", "percent", (json_int_t)scrub->percent, "passes",
                     (json_int_t)scrub->passes, "pass_ended_ms", (json_int_t)scrub->pass_ended_ms, "findings",
                     (json_int_t)scrub->findings, "repairs", (json_int_t)scrub->repairs, "damaged",
                     scrub->is_damaged, "finding", json_of_text(scrub->finding.text), "repair",
                     json_of_text(repair));
}

void serve_status(struct call *call)
{
    const struct admin *admin = call->admin;
    struct broker_facts facts = broker_inspect(admin->broker);
    const struct replica_facts *replica = &facts.replica;
    const struct {
        const char *name;
        uint64_t value;
    } numbers[] = {
        {"epoch", replica->epoch},
        {"data_format", replica->data_format},
        {"newest_data_format", DATA_FORMAT_NEWEST},
        {"replication_lag_bytes", replica->lag_bytes},
        {"messages", facts.totals.messages},
        {"message_bytes", facts.totals.bytes},
        {"stream_messages", facts.totals.stream_messages},
        {"stream_bytes", facts.totals.stream_bytes},
        {"arrived", facts.totals.arrived},
        {"departed", facts.totals.departed},
        {"commits", facts.commits->count},
        {"commit_us", facts.commits->sum_us},
        {"connections", admin->host->client_count},
        {"connections_passed_on", gateway_connections(broker_gateway(admin->broker))},
        {"disk_free_bytes", facts.store->free_bytes},
        {"checkpoint_bytes", kv_size(facts.store->kv)},
        {"failed_compactions", facts.store->failed_compactions},
    };
    json_t *status =
        json_pack("{ss so so so ss ss so so sb sb sb so so so}", "version", TANDEMQ_VERSION, "user",
                  json_of_text(call->session.user->spec.name), "name", json_of_text(admin->config->name),
                  "group", json_of_text(admin->host->config.group), "role", replica->role, "state",
                  replica->report->state, "detail", json_of_text(replica->report->detail.text), "remedy",
                  json_of_text(replica->report->remedy), "serving", admin->host->core != NULL, "in_sync",
                  replica->is_in_sync, "disk_low", facts.store->is_low_on_space, "master",
                  json_of_member(&replica->record->master), "slave", json_of_member(&replica->record->slave),
                  "nameservers", json_of_nameservers(&admin->config->nameservers, replica));
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        json_object_set_new(status, numbers[i].name, json_integer((json_int_t)numbers[i].value));
    json_object_set_new(status, "upgrade_wait", json_of_text(replica->upgrade_wait));
    json_object_set_new(status, "bridges", json_of_bridges(facts.bridges));
    json_object_set_new(status, "scrub", json_of_scrub(&facts.store->scrub_report, facts.repair));
    call_answer(call, HTTP_OK, status);
}

void call_command(struct call *call, enum command command)
{
    const struct host_config *host = &call->admin->host->config;
    struct error err;
    if (host->start_command(host->arg, command, &err) != 0)
        call_fail(call, HTTP_CONFLICT, "%s", err.text);
    else
        call->admin->commander = call;
}

void serve_switchover(struct call *call)
{
    call_command(call, COMMAND_SWITCHOVER);
}

void finish_command(void *arg, int rc, const char *text)
{
    struct admin *admin = arg;
    if (admin->commander != NULL && rc != 0)
        call_fail(admin->commander, HTTP_CONFLICT, "%s", text);
    else if (admin->commander != NULL)
        call_answer(admin->commander, HTTP_OK, json_pack("{so}", "result", json_of_text(text)));
}

static json_t *json_of_client(const struct call *call, const void *item)
{
    const struct client *client = *(const struct client *const *)item;
    (void)call;
    return json_pack(
        "{sI ss so so sb sI sI sI sI sb sb sb}", "id", (json_int_t)client->id, "protocol",
        client->ops->protocol, "peer", json_of_text(conn_peer(client->conn)), "user",
        client->session.user != NULL ? json_of_text(client->session.user->spec.name) : json_null(), "tls",
        socket_is_encrypted(conn_socket(client->conn)), "age_ms", (json_int_t)client->age_ms, "bytes_in",
        (json_int_t)conn_bytes_read(client->conn), "bytes_out", (json_int_t)conn_bytes_sent(client->conn),
        "unsent_bytes", (json_int_t)conn_unsent(client->conn), "held_back", conn_is_paused(client->conn),
        "passed_on", client->gateway != 0, "lingering", client_lingers(client));
}

void serve_connections(struct call *call)
{
    static const struct paged_list paged = {"connections", sizeof(void *), .describe = json_of_client};
    struct buffer items = {0};
    LIST_FOR_ITEMS (struct client, each, &call->admin->host->clients, node)
        buffer_append(&items, &(struct client *){each}, sizeof(void *));
    call_answer_page(call, &paged, &items);
}

void serve_disconnect(struct call *call)
{
    static const char reason[] = "an operator has closed it";
    uint64_t id;
    if (!call_number(call, "id", 0, INT64_MAX, &id))
        return;
    LIST_FOR_ITEMS (struct client, client, &call->admin->host->clients, node) {
        if (client->id != id)
            continue;
        client_complain(client, reason);
        client_close(client, PARTING_DISMISSED, reason);
        call_answer(call, HTTP_OK, json_object());
        return;
    }
    call_fail(call, HTTP_NOT_FOUND, "no connection has the id %" PRIu64, id);
}
