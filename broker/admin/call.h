/* One request to the HTTP port, from its route to its answer. */
#pragma once

#include "broker/admin/admin.h"
#include "broker/session/host.h"
#include "broker/session/login.h"
#include "common/http/server.h"
#include "common/json.h"

struct admin {
    struct broker *broker;
    const struct broker_config *config;
    struct host *host;
    struct http_server *http;
    struct watcher watcher;
    struct list calls;     /* that are not answered yet; one for each connection at most */
    struct worker *parser; /* made for the first import */
    struct timer *poll;
    bool is_polling;
    uint64_t turn_ms; /* that calls have taken since the last poll began */
    struct call *commander;
    struct call *exporter; /* one at a time, because each builds its whole document */
};

struct call {
    struct list node;
    struct admin *admin;
    struct http_request *request;
    const struct admin_route *route;
    struct login login;
    struct session session; /* admitted if its route needs the master; no user if that is open to all */
    struct bytes body;
    struct core *core; /* NULL unless its route needs the master */

    /* Work that takes time. `step` is tried every few milliseconds until it answers. `release` comes before
     * any answer, while the core is still there. */
    void (*step)(struct call *call);
    void (*release)(struct call *call);
    void *work;

    /* The answer, while it waits for the commit point. */
    json_t *answer;
    unsigned status;
};

/* Each of these ends the call. */

/* Takes the value over. If the call has used the core, it goes out once all that is committed. */
void call_answer(struct call *call, unsigned status, json_t *value);
void call_fail(struct call *call, unsigned status, const char *format, ...) PRINTF_LIKE(3, 4);
/* For an error of the core. */
void call_refuse(struct call *call, int rc, const struct error *err);
/* For a change: call_refuse, or a line in the log and an empty answer. */
void call_conclude(struct call *call, int rc, const struct error *err, const char *deed, const char *name);
/* Has the broker carry it out, and answers when that has ended. */
void call_command(struct call *call, enum command command);
void call_answer_with(struct call *call, unsigned status, const char *type, struct bytes body);
void call_answer_gradually(struct call *call, const char *type, const struct http_stream *stream);
/* As http_pass_on; `take` gets the admin. */
void call_pass_on(struct call *call, void (*take)(void *admin, struct conn *conn));

/* Whether work that makes records should leave its next step for later. */
bool call_must_wait(const struct call *call);
/* Who it is from, for the log. */
const char *call_actor(const struct call *call);
void call_go_on(struct call *call, void (*step)(struct call *call));
/* Runs the step now, or as call_go_on does if calls have had their turn on the loop. */
void call_take_turn(struct call *call, void (*step)(struct call *call));
void calls_poll(void *admin);
void calls_abort(struct admin *admin, bool only_those_of_the_core, const char *reason);

/* Parameters. Each returns false if it has failed the call. */

bool call_number(struct call *call, const char *name, uint64_t fallback, uint64_t most, uint64_t *number);
/* "queue:NAME", "topic:NAME" or "stream:NAME". */
bool call_destination(struct call *call, const char *name, struct destination *destination);
/* `destination` with `vhost`: a queue that exists, and on which the user has some right. */
bool call_queue(struct call *call, struct destination *place, struct queue_facts *facts);
/* The parameter `vhost`, as the core names it. */
const char *call_vhost(const struct call *call);

/* A list that is answered a page at a time, by the parameters `offset` and `limit`. */
struct paged_list {
    const char *key;
    size_t item_size;
    int (*compare)(const void *left, const void *right); /* optional */
    json_t *(*describe)(const struct call *call, const void *item);
    uint64_t page_max; /* optional: a page ends early after so many */
};

/* Ends the call, and releases the items. */
void call_answer_page(struct call *call, const struct paged_list *list, struct buffer *items);

void json_set_value(json_t *object, const char *name, struct value value);
/* Never with its signing key. */
json_t *json_of_user(const struct user_spec *user, bool with_password_hash);
json_t *json_of_destination(struct destination destination);
/* Null for a time of 0. */
json_t *json_of_age(const struct admin *admin, uint64_t since_ms);

/* Whether a user of that name can be stored. */
int admin_check_user_name(const struct admin *admin, const char *name, struct error *err);

/* The routes. */

void serve_health(struct call *call);
void serve_master_check(struct call *call);
void serve_readiness(struct call *call);
void serve_status(struct call *call);
void serve_switchover(struct call *call);
void finish_command(void *admin, int rc, const char *text);
void serve_connections(struct call *call);
void serve_disconnect(struct call *call);
void serve_consumers(struct call *call);
void serve_destinations(struct call *call);
void serve_create(struct call *call);
void serve_delete(struct call *call);
void serve_unsubscribe(struct call *call);
void serve_purge(struct call *call);
void serve_browse(struct call *call);
void serve_move(struct call *call);
void serve_replay(struct call *call);
void serve_streams(struct call *call);
void serve_partitions(struct call *call);
void serve_consumer_groups(struct call *call);
void serve_seek(struct call *call);
void serve_delete_consumer_group(struct call *call);
void serve_drain(struct call *call);
void serve_change_drain(struct call *call);
void serve_retire(struct call *call);
void serve_users(struct call *call);
void serve_put_user(struct call *call);
void serve_remove_user(struct call *call);
void serve_export(struct call *call);
void serve_import(struct call *call);
void serve_backup(struct call *call);
void serve_metrics(struct call *call);
/* False if no file has its path. */
bool serve_file(struct call *call);
