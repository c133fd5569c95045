#include "broker/admin/cluster/workflow.h"

#include "common/curl.h"

enum {
    WORKFLOWS_MAX = 16,
    TIMEOUT_USUAL_MS = 10000,
};

struct running {
    struct workflow workflow;
    workflow_fn *run;
    void (*then)(struct call *call);
    struct worker *worker;
    struct job job;
    atomic_bool is_stopping;
    atomic_bool is_done;
    int result;
    unsigned status; /* of the last failure */
    struct error failures;
};

static void on_failure(void *arg, unsigned status, const char *text)
{
    struct running *running = arg;
    /* The caller has logged in here, and would take a 401 to mean that it has not. */
    running->status = status == HTTP_UNAUTHORIZED ? HTTP_FORBIDDEN : status;
    error_append(&running->failures, "%s%s", running->failures.text[0] != '\0' ? "; " : "", text);
}

static void work(void *arg)
{
    struct running *running = arg;
    running->result = workflow_run(&running->workflow, running->run);
    running->is_done = true;
}

/* Only a broker that stops releases unfinished work. Each takes a second to notice, so all are told at once.
 */
static void release(struct call *call)
{
    struct running *running = call->work;
    LIST_FOR_ITEMS (struct call, each, &call->admin->calls, node)
        if (!running->is_done && each->release == release)
            ((struct running *)each->work)->is_stopping = true;
    running->is_stopping = true;
    worker_free(running->worker);
    tls_context_free(running->workflow.api.target.trust);
    workflow_free(&running->workflow);
    explicit_bzero(running, sizeof *running);
    free(running);
}

static void await_end(struct call *call)
{
    struct running *running = call->work;
    json_t *answer = running->workflow.answer;
    running->is_stopping = http_socket(call->request) == NULL;
    if (!running->is_done)
        return;
    call->step = NULL;
    if (running->result != API_OK)
        json_object_set_new(answer, "error", json_of_text(running->failures.text));
    if (running->result == API_UNKNOWN)
        json_object_set_new(answer, "uncertain", json_true());
    if (running->result == API_OK && running->then != NULL)
        running->then(call);
    else
        call_answer(call,
                    running->result == API_OK        ? HTTP_OK
                    : running->result == API_UNKNOWN ? HTTP_UNAVAILABLE
                                                     : running->status,
                    json_incref(answer));
}

/* Without a user's name the broker must not show its certificate, which would log in as the broker. */
static int take_login(struct target *target, struct call *call, struct error *err)
{
    const struct program_options *own = &call->admin->config->common;
    const struct socket *socket = http_socket(call->request);
    struct bytes name;
    struct bytes password;
    http_credentials(call->request, &name, &password);
    if (name.size > 0) {
        snprintf(target->user, sizeof target->user, "%.*s", (int)name.size, (const char *)name.data);
        snprintf(target->password, sizeof target->password, "%.*s", (int)password.size,
                 password.size > 0 ? (const char *)password.data : "");
    } else if (socket != NULL && socket_peer_name(socket, target->user)) {
        if (own->secrets.count == 0)
            return error_set(
                err, ERR_INVALID,
                "without --secret-file this broker cannot vouch for a certificate; give a password");
        voucher_write(target->password, call->admin, target->user);
    }
    target->tls = own->tls_ca[0] != '\0' || (socket != NULL && socket_is_encrypted(socket));
    TEXT_COPY(target->tls_ca, own->tls_ca);
    TEXT_COPY(target->tls_cert, target->user[0] != '\0' ? own->tls_cert : "");
    TEXT_COPY(target->tls_key, target->user[0] != '\0' ? own->tls_key : "");
    struct tls_files files = {own->tls_cert, own->tls_key, own->tls_ca};
    return own->tls_ca[0] != '\0' ? tls_context_for_dialing(&target->trust, &files, err) : 0;
}

static json_t *copy_parameters(const struct call *call)
{
    static const char *const names[] = {"group",      "groups",  "force",     "destination",
                                        "partitions", "keep_ms", "keep_bytes"};
    const struct broker_config *config = call->admin->config;
    json_t *parameters = json_pack("{ss ss}", "group", config->group, "broker", config->name);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (http_parameter(call->request, names[i]) != NULL)
            json_object_set_new(parameters, names[i],
                                json_string_nocheck(http_parameter(call->request, names[i])));
    return parameters;
}

static int check_start(const struct admin *admin, struct error *err)
{
    size_t count = 0;
    LIST_FOR_ITEMS (struct call, each, &admin->calls, node)
        count += each->release == release;
    if (admin->config->nameservers.count == 0)
        return error_set(err, ERR_IO, "this broker has no name servers, so it is in no cluster");
    if (count >= WORKFLOWS_MAX)
        return error_set(err, ERR_LIMIT, "%d requests that span groups are in progress, which is the limit",
                         WORKFLOWS_MAX);
    return curl_load(err) == 0 ? 0 : error_wrap(err, ERR_IO, "this route needs libcurl");
}

void workflow_start(struct call *call, workflow_fn *run, void (*then)(struct call *call))
{
    struct target target = {call->admin->config->nameservers, .on_failure = on_failure};
    struct error err;
    if (!call_number(call, "timeout_ms", TIMEOUT_USUAL_MS, INT64_MAX, &target.timeout_ms))
        return;
    int rc = check_start(call->admin, &err);
    if (rc != 0 || take_login(&target, call, &err) != 0) {
        call_fail(call, rc == ERR_LIMIT ? HTTP_TOO_MANY : HTTP_CONFLICT, "%s", err.text);
        return;
    }
    struct running *running = NEW(struct running);
    target.arg = running;
    target.stopping = &running->is_stopping;
    running->workflow = workflow_of(&target, copy_parameters(call));
    running->run = run;
    running->then = then;
    running->job = (struct job){.run = work, .arg = running};
    running->worker = worker_new(call->admin->host->loop, "workflow");
    worker_submit(running->worker, &running->job);
    call->work = running;
    call->release = release;
    call_go_on(call, await_end);
}
