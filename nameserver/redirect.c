#include "nameserver/redirect.h"

#include "proto/openwire.h"

enum {
    /* A client waits 10 s for our greeting. Another name server may know more, so it is let go sooner. */
    PATIENCE_MS = 4000,
    INACTIVITY_MS = 3000,
};

struct redirect {
    struct list node;
    struct redirects *redirects;
    struct conn *conn;
    uint64_t age_ms;
};

void redirects_init(struct redirects *redirects, struct loop *loop, struct groups *groups)
{
    *redirects = (struct redirects){.loop = loop, .groups = groups};
    list_init(&redirects->waiting);
    list_init(&redirects->leaving);
}

static void redirect_close(struct redirect *redirect)
{
    conn_close(redirect->conn);
    list_remove(&redirect->node);
    redirect->redirects->count--;
    free(redirect);
}

static bool add_address(struct address_list *list, const Cluster__Broker *broker)
{
    /* A client would take any other character for a part of the URL's syntax. */
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_:";
    if (broker == NULL || broker->openwire_port == 0 || broker->openwire_port > UINT16_MAX)
        return false;
    struct address address = address_of(broker_host_for_clients(broker), (uint16_t)broker->openwire_port);
    if (address.host[strspn(address.host, allowed)] != '\0')
        return false;
    if (list->count == 0 || !address_equal(&list->items[0], &address))
        list->items[list->count++] = address;
    return true;
}

/* The slave's address saves the client a visit here after a failover. */
static bool find_brokers(struct redirects *redirects, struct address_list *brokers)
{
    const struct group *group = groups_default(redirects->groups);
    const Cluster__Broker *master = group_newest(group, CLUSTER__ROLE__MASTER);
    brokers->count = 0;
    if (master == NULL || !master->serving || !add_address(brokers, master))
        return false;
    add_address(brokers, group_newest(group, CLUSTER__ROLE__SLAVE));
    return true;
}

/* Our greeting makes the client count as connected, so it is held back until there is somewhere to go. */
void redirects_retry(struct redirects *redirects)
{
    struct address_list brokers;
    if (list_is_empty(&redirects->waiting) || !find_brokers(redirects, &brokers))
        return;
    LIST_FOR_EACH (node, &redirects->waiting) {
        struct redirect *redirect = CONTAINER_OF(node, struct redirect, node);
        openwire_write_greeting(conn_output(redirect->conn), INACTIVITY_MS, INT64_MAX);
        openwire_write_brokers(conn_output(redirect->conn), &brokers,
                               socket_is_encrypted(conn_socket(redirect->conn)));
        openwire_write_nudge(conn_output(redirect->conn));
        /* After a full close its next write would fail, perhaps before it has read the addresses. */
        conn_end_output(redirect->conn, false);
        redirect->age_ms = 0;
        list_move_to_end(&redirects->leaving, node);
    }
}

static size_t on_data(void *arg, struct bytes data)
{
    (void)arg;
    return data.size;
}

static void on_end(void *arg, const char *reason)
{
    (void)reason;
    redirect_close(arg);
}

void redirects_add(struct redirects *redirects, struct conn *conn)
{
    static const struct conn_handler handler = {on_data, NULL, on_end};
    struct redirect *redirect = NEW(struct redirect);
    *redirect = (struct redirect){.redirects = redirects, .conn = conn};
    conn_hand_over(conn, &handler, redirect);
    list_append(&redirects->waiting, &redirect->node);
    redirects->count++;
    redirects_retry(redirects);
}

static void expire(struct redirects *redirects, struct list *list, uint64_t elapsed_ms)
{
    /* That is no failover any more, and a client that counts its attempts should come to their end soon. */
    bool is_hopeless = list == &redirects->waiting && redirects->masterless_ms >= PATIENCE_MS;
    LIST_FOR_ITEMS (struct redirect, redirect, list, node) {
        redirect->age_ms += elapsed_ms;
        if (redirect->age_ms < PATIENCE_MS && !is_hopeless)
            continue;
        if (list == &redirects->waiting &&
            log_limit_allows(&redirects->complaints, loop_now_ms(redirects->loop)))
            log_warning("cannot redirect the OpenWire client at %s: no master with an OpenWire port is known "
                        "in the default group",
                        conn_peer(redirect->conn));
        redirect_close(redirect);
    }
}

void redirects_tick(struct redirects *redirects, uint64_t elapsed_ms)
{
    struct address_list brokers;
    redirects->masterless_ms = find_brokers(redirects, &brokers) ? 0 : redirects->masterless_ms + elapsed_ms;
    expire(redirects, &redirects->waiting, elapsed_ms);
    expire(redirects, &redirects->leaving, elapsed_ms);
}

void redirects_close(struct redirects *redirects)
{
    list_splice(&redirects->leaving, &redirects->waiting);
    LIST_FOR_ITEMS (struct redirect, each, &redirects->leaving, node)
        redirect_close(each);
}
