#include "client/library/connection/search.h"

#include "client/library/base/vm.h"

#include <sys/random.h>

enum {
    CONNECT_MAX_MS = 1000 /* then a new attempt is quicker than the kernel's next */
};

static int renew_id(struct search *search, struct error *err)
{
    search->resume = false;
    if (getrandom(search->client_id, sizeof search->client_id, 0) != (ssize_t)sizeof search->client_id)
        return error_from_errno(err, "cannot make a client id");
    return 0;
}

int search_init(struct search *search, const struct tq_options *options, struct ssl_ctx_st *trust,
                const char *group, struct error *err)
{
    master_search_init(&search->state, &options->nameservers, &options->brokers, group);
    search->options = options;
    search->trust = trust;
    return renew_id(search, err);
}

static void close_sockets(struct search *search)
{
    for (size_t i = 0; i < search->state.count; i++)
        frame_socket_close(&search->sockets[i]);
}

void search_stop(struct search *search)
{
    if (search->state.is_active)
        close_sockets(search);
    master_search_stop(&search->state);
}

static struct frame_socket *socket_of(struct search *search, const struct contact *contact)
{
    return &search->sockets[contact - search->state.contacts];
}

static int query(struct search *search, struct contact *nameserver)
{
    struct frame_socket *socket = socket_of(search, nameserver);
    Cluster__Query query = CLUSTER__QUERY__INIT;
    query.group = search->state.group;
    if (socket->state == FRAME_SOCKET_CLOSED)
        return frame_socket_open(socket, &cluster_protocol, &nameserver->address, search->trust,
                                 CLUSTER__TYPE__QUERY, &query, &nameserver->reason);
    frame_socket_tell(socket, CLUSTER__TYPE__QUERY, &query);
    return 0;
}

static int greet(struct search *search, struct contact *broker)
{
    struct frame_socket *socket = socket_of(search, broker);
    int descriptor;
    Native__Hello hello = NATIVE__HELLO__INIT;
    hello.client_id = (ProtobufCBinaryData){sizeof search->client_id, search->client_id};
    hello.resume = search->resume;
    hello.heartbeat_ms = HEARTBEAT_WANTED_MS;
    hello.group = search->state.group;
    hello.may_be_passed_on = search->state.count == 1;
    hello.user = (char *)search->options->user;
    hello.password = (char *)search->options->password;
    if (!text_begins_with(broker->address.host, VM_SCHEME))
        return frame_socket_open(socket, &native_protocol, &broker->address, search->trust,
                                 NATIVE__TYPE__HELLO, &hello, &broker->reason);
    int rc = vm_connect(&broker->address, &descriptor, &broker->reason);
    return rc != 0 ? rc
                   : frame_socket_adopt(socket, &native_protocol, &broker->address, descriptor,
                                        NATIVE__TYPE__HELLO, &hello, &broker->reason);
}

/* ERR_BUSY: nothing yet. */
static int hear(struct frame_socket *socket, struct contact *contact, uint64_t now_ms, struct frame *frame)
{
    if (socket->state == FRAME_SOCKET_CLOSED)
        return ERR_BUSY;
    int rc = frame_socket_answer(socket, frame, &contact->reason);
    uint64_t limit_ms = socket->state == FRAME_SOCKET_CONNECTING ? CONNECT_MAX_MS : SILENCE_MAX_MS;
    if (rc == ERR_BUSY && contact->is_asked && now_ms - contact->asked_ms >= limit_ms)
        return error_set(&contact->reason, ERR_IO, "no answer");
    return rc;
}

static enum search_result give_up_on(const struct contact *contact, struct outcome *failure)
{
    char address[ADDRESS_TEXT_MAX];
    failure->status = TQ_UNAVAILABLE;
    error_format(&failure->cause, "%s: %s", address_format(address, &contact->address), contact->reason.text);
    return SEARCH_HOPELESS;
}

static enum search_result on_failure(struct search *search, struct contact *contact,
                                     const struct search_turn *turn, struct outcome *failure)
{
    struct frame_socket *socket = socket_of(search, contact);
    bool has_hope = master_search_on_failure(&search->state, contact, socket->mismatch, turn);
    frame_socket_close(socket);
    return has_hope ? SEARCH_GOING : give_up_on(contact, failure);
}

static enum search_result on_welcome(struct search *search, struct contact *broker,
                                     const struct search_turn *turn, const Native__Welcome *welcome,
                                     struct search_find *find)
{
    struct frame_socket *socket = socket_of(search, broker);
    if (!master_search_on_welcome(&search->state, broker, welcome->epoch, welcome->group, turn)) {
        frame_socket_close(socket);
        return SEARCH_GOING;
    }
    search->resume = true;
    find->max_message_size = welcome->max_message_size;
    find->heartbeat_ms = welcome->heartbeat_ms;
    find->socket = *socket;
    *socket = (struct frame_socket){0};
    close_sockets(search);
    return SEARCH_FOUND;
}

static enum search_result on_close(struct search *search, struct contact *broker,
                                   const struct search_turn *turn, const Native__Close *close,
                                   struct outcome *failure)
{
    Native__Code code = close->code;
    error_format(&broker->reason, "%s", close->text);
    on_failure(search, broker, turn, failure);
    if (code == NATIVE__CODE__FORGOTTEN && search->resume) {
        for (size_t i = search->state.nameserver_count; i < search->state.count; i++)
            search->state.contacts[i].is_asked = false; /* those greetings have the old id */
        broker->retry_ms = turn->now_ms;
        return renew_id(search, &broker->reason) == 0 ? SEARCH_FORGOTTEN : give_up_on(broker, failure);
    }
    if (code == NATIVE__CODE__DENIED && turn->current == NULL) {
        *failure = (struct outcome){TQ_DENIED, broker->reason};
        return SEARCH_HOPELESS;
    }
    bool lasting = code == NATIVE__CODE__INVALID || code == NATIVE__CODE__UNSUPPORTED;
    return lasting && turn->current == NULL ? give_up_on(broker, failure) : SEARCH_GOING;
}

static enum search_result step_contact(struct search *search, struct contact *contact,
                                       const struct search_turn *turn, struct search_find *find)
{
    struct frame_socket *socket = socket_of(search, contact);
    struct frame frame;
    if (!contact->is_nameserver && !contact->is_asked && socket->state != FRAME_SOCKET_CLOSED)
        frame_socket_close(socket); /* its greeting no longer counts */
    int rc = hear(socket, contact, turn->now_ms, &frame);
    if (rc == 0 && contact->is_nameserver && contact->is_asked && frame.type == CLUSTER__TYPE__ROUTES) {
        master_search_on_routes(&search->state, contact, frame.header, turn);
        return SEARCH_GOING;
    }
    if (rc == 0 && !contact->is_nameserver && frame.type == NATIVE__TYPE__WELCOME)
        return on_welcome(search, contact, turn, frame.header, find);
    if (rc == 0 && !contact->is_nameserver && frame.type == NATIVE__TYPE__CLOSE)
        return on_close(search, contact, turn, frame.header, &find->failure);
    if (rc == 0)
        rc = error_set(&contact->reason, ERR_INVALID, "an unexpected frame of type %u", frame.type);
    if (rc == ERR_BUSY && (!master_search_should_ask(&search->state, contact, turn) ||
                           (contact->is_nameserver ? query : greet)(search, contact) == 0))
        return SEARCH_GOING;
    return on_failure(search, contact, turn, &find->failure);
}

enum search_result search_step(struct search *search, const struct search_turn *turn,
                               struct search_find *find)
{
    enum search_result result = SEARCH_GOING;
    for (size_t i = 0; result == SEARCH_GOING && i < search->state.count; i++)
        result = step_contact(search, &search->state.contacts[i], turn, find);
    return result;
}

bool search_add_sockets(struct search *search, struct socket_set *set)
{
    bool fits = true;
    for (size_t i = 0; search->state.is_active && i < search->state.count; i++)
        fits &= socket_set_add(set, &search->sockets[i]);
    return fits;
}
