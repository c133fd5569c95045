#include "replication/outside/etcd.h"

#include "common/json.h"
#include "common/memory.h"
#include "proto/frame.h"
#include "proto/pack.h"
#include "replication/outside/etcd_gateway.h"
#include "replication/pair.h"

#include <sodium.h>
#include <stdatomic.h>

/* A value is this, and a Record of cluster.proto. The last byte is the format's version. */
static const char value_prefix[] = "TQRECORD\1";

enum {
    PREFIX_SIZE = sizeof value_prefix - 1,
    VALUE_SIZE_MAX = 4096,
    REVISION_TEXT_MAX = 24,
    PROBE_EVERY_MS = 2000,
    TROUBLE_STANDS_MS = 10000, /* before another wording of it is reported */
};

struct etcd {
    struct pair pair;
    const struct etcd_config *config;
    char key[ETCD_PREFIX_MAX + 1 + LABEL_MAX + 1];
    struct worker *worker;
    struct job job;
    atomic_bool is_closing;
    struct error trouble;
    uint64_t trouble_until_ms;
    /* The worker has the rest while a request is under way. */
    struct etcd_gateway *gateway;
    struct arbiter_request request;
    struct arbiter_outcome outcome;
};

/* The key as it stands. */
struct reading {
    struct group_record record;
    char revision[REVISION_TEXT_MAX];
};

static json_t *json_of_key(const struct etcd *etcd)
{
    return json_of_base64(bytes_of_text(etcd->key));
}

static json_t *json_of_value(const struct group_record *record)
{
    struct group_record_wire wire;
    struct buffer value = {0};
    struct blob *packed = pack_to_blob(group_record_encode(record, &wire));
    buffer_append(&value, value_prefix, PREFIX_SIZE);
    buffer_append(&value, packed->data, packed->size);
    json_t *text = json_of_base64(buffer_bytes(&value));
    blob_unref(packed);
    buffer_release(&value);
    return text;
}

static int decode_value(const char *text, struct group_record *record, struct error *err)
{
    uint8_t value[VALUE_SIZE_MAX];
    size_t size = 0;
    struct arena arena = {0};
    const Cluster__Record *wire = NULL;
    if (sodium_base642bin(value, sizeof value, text, strlen(text), NULL, &size, NULL,
                          sodium_base64_VARIANT_ORIGINAL) == 0 &&
        size > PREFIX_SIZE && memcmp(value, value_prefix, PREFIX_SIZE) == 0)
        wire = arena_unpack(&arena, &cluster__record__descriptor,
                            (struct bytes){value + PREFIX_SIZE, size - PREFIX_SIZE});
    int rc = wire == NULL ? ERR_INVALID : group_record_decode(record, wire, err);
    arena_reset(&arena);
    return rc;
}

static int read_key(struct etcd *etcd, struct reading *reading, struct error *err)
{
    json_t *answer;
    *reading = (struct reading){0};
    int rc = etcd_gateway_call(etcd->gateway, "kv/range", json_pack("{so}", "key", json_of_key(etcd)),
                               &answer, err);
    const json_t *pair = json_array_get(json_object_get(answer, "kvs"), 0);
    /* A key that does not exist compares as revision 0. */
    TEXT_COPY(reading->revision, json_text_at(pair, "mod_revision", "0"));
    if (pair != NULL && decode_value(json_text_at(pair, "value", ""), &reading->record, err) != 0)
        rc = error_set(err, ERR_INVALID, "etcd's key %s holds no group record that this release can read",
                       etcd->key);
    json_decref(answer);
    return rc;
}

/* ERR_BUSY: the key has changed since it was read. */
static int write_key(struct etcd *etcd, const struct reading *reading, const struct group_record *record,
                     struct error *err)
{
    json_t *answer;
    json_t *request =
        json_pack("{s[{so ss ss ss}] s[{s{so so}}]}", "compare", "key", json_of_key(etcd), "target", "MOD",
                  "result", "EQUAL", "mod_revision", reading->revision, "success", "request_put", "key",
                  json_of_key(etcd), "value", json_of_value(record));
    etcd->outcome.was_proposed = true;
    int rc = etcd_gateway_call(etcd->gateway, "kv/txn", request, &answer, err);
    if (rc == 0 && !json_is_true(json_object_get(answer, "succeeded")))
        rc = error_set(err, ERR_BUSY, "the other broker has just changed the group record");
    json_decref(answer);
    return rc;
}

/* ERR_NOT_FOUND: the request changes nothing. */
static int choose_record(struct etcd *etcd, const struct group_record *current, struct group_record *record,
                         struct error *err)
{
    const struct arbiter_request *request = &etcd->request;
    bool went_backwards = current->version != 0 && arbiter_went_backwards(request, current);
    if (request->operation == ARBITER_ADOPT && (current->version == 0 || went_backwards))
        return arbiter_adopt(request, current, record, err);
    etcd->outcome.voters_lost = went_backwards;
    if (went_backwards)
        return error_set(err, ERR_INVALID, "etcd holds an older group record than this broker has seen");
    *record = request->wanted;
    record->version = current->version + 1;
    if (current->version == 0)
        return request->operation == ARBITER_FOUND ? 0 : ERR_NOT_FOUND;
    return request->operation == ARBITER_SWAP && arbiter_is_as_known(request, current) ? 0 : ERR_NOT_FOUND;
}

static int try_request(struct etcd *etcd)
{
    struct arbiter_outcome *outcome = &etcd->outcome;
    struct reading reading;
    struct group_record record;
    int rc = read_key(etcd, &reading, &outcome->why);
    if (rc == 0)
        rc = choose_record(etcd, &reading.record, &record, &outcome->why);
    if (rc == ERR_NOT_FOUND) {
        outcome->result = ARBITER_SEEN;
        outcome->record = reading.record;
        return 0;
    }
    if (rc != 0)
        return rc;
    record.arbiter = CLUSTER__KEEPER__ETCD;
    record.voters.count = 0;
    record.old_voters.count = 0;
    rc = write_key(etcd, &reading, &record, &outcome->why);
    if (rc == 0) {
        outcome->result = ARBITER_WON;
        outcome->record = record;
    }
    return rc;
}

static void run_request(void *arg)
{
    struct etcd *etcd = arg;
    etcd->outcome = (struct arbiter_outcome){.result = ARBITER_UNKNOWN, .record = etcd->request.known};
    size_t failures = 0;
    for (size_t tries = 0; tries <= etcd->config->members.count && failures < etcd->config->members.count;
         tries++) {
        int rc = try_request(etcd);
        if (rc == 0 || rc == ERR_INVALID || etcd->is_closing)
            return;
        failures += rc != ERR_BUSY;
    }
}

/* The name servers still tell of the peers, and of whether the group is new. */
static void add_hints(const struct mode *mode, struct arbiter_outcome *outcome)
{
    const struct group_hints *hints = nameserver_client_hints(mode->nameservers);
    memcpy(outcome->peers, hints->peers, sizeof outcome->peers);
    outcome->peer_count = hints->peer_count;
    outcome->peer_has_data = !group_hints_allow_founding(hints);
    if (outcome->result == ARBITER_SEEN && outcome->record.version == 0 && !hints->is_complete &&
        mode->role->view.history_id == 0)
        outcome->result = error_set(&outcome->why, ARBITER_UNKNOWN,
                                    "the group is new, and founding it needs all name servers");
}

static void finish_request(void *arg)
{
    struct etcd *etcd = arg;
    struct arbiter_outcome *outcome = &etcd->outcome;
    uint64_t now_ms = loop_now_ms(etcd->pair.mode.store->loop);
    if (outcome->result != ARBITER_UNKNOWN || outcome->voters_lost) {
        etcd->trouble_until_ms = 0;
    } else if (now_ms >= etcd->trouble_until_ms) {
        etcd->trouble = outcome->why;
        etcd->trouble_until_ms = now_ms + TROUBLE_STANDS_MS;
    } else if (etcd->request.operation != ARBITER_ADOPT) {
        outcome->why = etcd->trouble;
    }
    if (etcd->is_closing)
        return;
    add_hints(&etcd->pair.mode, outcome);
    pair_on_outcome(&etcd->pair, outcome);
}

static void ask(struct pair *pair, struct arbiter_request *request)
{
    struct etcd *etcd = CONTAINER_OF(pair, struct etcd, pair);
    const struct group_hints *hints = nameserver_client_hints(pair->mode.nameservers);
    if (request->operation == ARBITER_FOUND && !group_hints_allow_founding(hints))
        request->operation = ARBITER_READ;
    /* Name servers list no master of an epoch below the one that they remember. */
    if (request->operation == ARBITER_ADOPT && !request->keeps_epoch)
        request->wanted.epoch = MAXIMUM(request->wanted.epoch, hints->epoch + 1);
    /* Their answers refresh the hints. */
    if (pair->mode.role->state == ROLE_SEEKING)
        nameserver_client_note_change(pair->mode.nameservers);
    etcd->request = *request;
    worker_submit(etcd->worker, &etcd->job);
}

static bool is_reachable(const struct pair *pair)
{
    const struct arbiter_outcome *last = &pair->mode.role->last_outcome;
    return last->result != ARBITER_UNKNOWN && last->record.version != 0;
}

static void close_etcd(struct pair *pair)
{
    struct etcd *etcd = CONTAINER_OF(pair, struct etcd, pair);
    etcd->is_closing = true;
    worker_free(etcd->worker);
    etcd_gateway_free(etcd->gateway);
    free(etcd);
}

int etcd_open(struct mode **mode, const struct mode *base, struct error *err)
{
    static const struct arbiter_ops arbiter = {CLUSTER__KEEPER__ETCD, PROBE_EVERY_MS, ask, is_reachable,
                                               close_etcd};
    struct etcd *etcd = NEW(struct etcd);
    int rc = pair_init(&etcd->pair, base, &arbiter, err);
    if (rc != 0) {
        free(etcd);
        return rc;
    }
    etcd->config = base->config->mode_config;
    snprintf(etcd->key, sizeof etcd->key, "%s/%s", etcd->config->prefix, base->config->group);
    etcd->worker = worker_new(base->store->loop, "etcd");
    etcd->job = (struct job){.run = run_request, .done = finish_request, .arg = etcd};
    etcd->gateway = etcd_gateway_new(etcd->config);
    *mode = &etcd->pair.mode;
    return 0;
}
