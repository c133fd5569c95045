/* Each protocol's frame types, with the largest header that each may carry. */
#include "proto/client.pb-c.h"
#include "proto/cluster.pb-c.h"
#include "proto/frame.h"
#include "proto/gateway.pb-c.h"
#include "proto/journal.pb-c.h"
#include "proto/replication.pb-c.h"

#define SMALL (8 * KIB)
#define MEDIUM (256 * KIB)
#define ID_LIST (2 * MIB) /* room for a full prefetch of ids, or those of all queues */
#define ROUTE_TABLE (8 * MIB)

static const struct frame_kind native_kinds[] = {
    [NATIVE__TYPE__HELLO] = {&native__hello__descriptor, SMALL, false},
    [NATIVE__TYPE__WELCOME] = {&native__welcome__descriptor, SMALL, false},
    [NATIVE__TYPE__CLOSE] = {&native__close__descriptor, SMALL, false},
    [NATIVE__TYPE__PING] = {&native__ping__descriptor, SMALL, false},
    [NATIVE__TYPE__SEND] = {&native__send__descriptor, SMALL, true},
    [NATIVE__TYPE__CONFIRM] = {&native__confirm__descriptor, SMALL, false},
    [NATIVE__TYPE__REFUSE] = {&native__refuse__descriptor, SMALL, false},
    [NATIVE__TYPE__SUBSCRIBE] = {&native__subscribe__descriptor, ID_LIST, false},
    [NATIVE__TYPE__SUBSCRIBED] = {&native__subscribed__descriptor, ID_LIST, false},
    [NATIVE__TYPE__UNSUBSCRIBE] = {&native__unsubscribe__descriptor, ID_LIST, false},
    [NATIVE__TYPE__DELIVER] = {&native__deliver__descriptor, SMALL, true},
    [NATIVE__TYPE__SETTLE] = {&native__settle__descriptor, ID_LIST, false},
    [NATIVE__TYPE__COMMIT] = {&native__commit__descriptor, SMALL, false},
    [NATIVE__TYPE__ROLLBACK] = {&native__rollback__descriptor, SMALL, false},
    [NATIVE__TYPE__RESOLVE] = {&native__resolve__descriptor, SMALL, false},
    [NATIVE__TYPE__DONE] = {&native__done__descriptor, SMALL, false},
    [NATIVE__TYPE__GOODBYE] = {&native__goodbye__descriptor, SMALL, false},
    [NATIVE__TYPE__COMMAND] = {&native__command__descriptor, SMALL, false},
    [NATIVE__TYPE__BROWSED] = {&native__browsed__descriptor, SMALL, false},
    [NATIVE__TYPE__FORGET] = {&native__forget__descriptor, SMALL, false},
    [NATIVE__TYPE__FORWARD] = {&native__forward__descriptor, SMALL, true},
    [NATIVE__TYPE__PROBE] = {&native__probe__descriptor, ID_LIST, false},
    [NATIVE__TYPE__DEMAND] = {&native__demand__descriptor, MEDIUM, false},
};

static const struct frame_kind cluster_kinds[] = {
    [CLUSTER__TYPE__REGISTER] = {&cluster__register__descriptor, SMALL, false},
    [CLUSTER__TYPE__REGISTERED] = {&cluster__registered__descriptor, SMALL, false},
    [CLUSTER__TYPE__UNREGISTER] = {&cluster__unregister__descriptor, SMALL, false},
    [CLUSTER__TYPE__QUERY] = {&cluster__query__descriptor, SMALL, false},
    [CLUSTER__TYPE__ROUTES] = {&cluster__routes__descriptor, ROUTE_TABLE, false},
    [CLUSTER__TYPE__PREPARE] = {&cluster__prepare__descriptor, SMALL, false},
    [CLUSTER__TYPE__ACCEPT] = {&cluster__accept__descriptor, SMALL, false},
    [CLUSTER__TYPE__VOTE] = {&cluster__vote__descriptor, MEDIUM, false},
    [CLUSTER__TYPE__CATALOG] = {&cluster__catalog__descriptor, SMALL, false},
    [CLUSTER__TYPE__CATALOGED] = {&cluster__cataloged__descriptor, SMALL, false},
    [CLUSTER__TYPE__WATCH] = {&cluster__watch__descriptor, SMALL, false},
    [CLUSTER__TYPE__LAYOUT] = {&cluster__layout__descriptor, MEDIUM, false},
    [CLUSTER__TYPE__ROUTE] = {&cluster__route__descriptor, MEDIUM, false},
    [CLUSTER__TYPE__PROOF] = {&cluster__proof__descriptor, SMALL, false},
};

static const struct frame_kind replication_kinds[] = {
    [STREAM__TYPE__FOLLOW] = {&stream__follow__descriptor, MEDIUM, false},
    [STREAM__TYPE__ACCEPT] = {&stream__accept__descriptor, SMALL, false},
    [STREAM__TYPE__DECLINE] = {&stream__decline__descriptor, SMALL, false},
    [STREAM__TYPE__BATCH] = {&stream__batch__descriptor, SMALL, true},
    [STREAM__TYPE__HEARTBEAT] = {&stream__heartbeat__descriptor, SMALL, false},
    [STREAM__TYPE__CONFIRM] = {&stream__confirm__descriptor, SMALL, false},
    [STREAM__TYPE__SNAPSHOT] = {&stream__snapshot__descriptor, SMALL, true},
    [STREAM__TYPE__PROOF] = {&cluster__proof__descriptor, SMALL, false},
};

static const struct frame_kind liveness_kinds[] = {
    [STREAM__TYPE__ALIVE] = {&stream__alive__descriptor, SMALL, false},
    [STREAM__TYPE__PROOF] = {&cluster__proof__descriptor, SMALL, false},
};

static const struct frame_kind gateway_kinds[] = {
    [GATEWAY__TYPE__WATCH] = {&gateway__watch__descriptor, SMALL, false},
    [GATEWAY__TYPE__STATE] = {&gateway__state__descriptor, SMALL, false},
    [GATEWAY__TYPE__OPEN] = {&gateway__open__descriptor, SMALL, false},
    [GATEWAY__TYPE__OPENED] = {&gateway__opened__descriptor, SMALL, false},
    [GATEWAY__TYPE__SALVAGE] = {&gateway__salvage__descriptor, SMALL, true},
    [GATEWAY__TYPE__SALVAGED] = {&gateway__salvaged__descriptor, SMALL, false},
    [GATEWAY__TYPE__CLIENTS] = {&gateway__clients__descriptor, ID_LIST, false},
    [GATEWAY__TYPE__PROOF] = {&cluster__proof__descriptor, SMALL, false},
};

static const struct frame_kind journal_kinds[] = {
    [RECORD__TYPE__QUEUE] = {&record__queue__descriptor, MEDIUM, false},
    [RECORD__TYPE__ENQUEUE] = {&record__enqueue__descriptor, ID_LIST, true},
    [RECORD__TYPE__REMOVE] = {&record__remove__descriptor, MEDIUM, false},
    [RECORD__TYPE__RETURN] = {&record__return__descriptor, MEDIUM, false},
    [RECORD__TYPE__MARK] = {&record__mark__descriptor, MEDIUM, false},
    [RECORD__TYPE__BEGIN] = {&record__begin__descriptor, MEDIUM, false},
    [RECORD__TYPE__FENCE] = {&record__fence__descriptor, MEDIUM, false},
    [RECORD__TYPE__STAGE] = {&record__stage__descriptor, ID_LIST, true},
    [RECORD__TYPE__COMMIT] = {&record__commit__descriptor, MEDIUM, false},
    [RECORD__TYPE__ABORT] = {&record__abort__descriptor, MEDIUM, false},
    [RECORD__TYPE__PRODUCER] = {&record__producer__descriptor, MEDIUM, false},
    [RECORD__TYPE__DELETE] = {&record__delete__descriptor, MEDIUM, false},
    [RECORD__TYPE__MOVE] = {&record__move__descriptor, MEDIUM, false},
    [RECORD__TYPE__PREPARE] = {&record__prepare__descriptor, MEDIUM, false},
    [RECORD__TYPE__EXCHANGE] = {&record__exchange__descriptor, MEDIUM, false},
    [RECORD__TYPE__BIND] = {&record__bind__descriptor, MEDIUM, false},
    [RECORD__TYPE__USE] = {&record__use__descriptor, MEDIUM, false},
    [RECORD__TYPE__USER] = {&record__user__descriptor, MEDIUM, false},
    [RECORD__TYPE__STREAM_SETTINGS] = {&record__stream__descriptor, MEDIUM, false},
    [RECORD__TYPE__APPEND] = {&record__append__descriptor, MEDIUM, true},
    [RECORD__TYPE__TRIM] = {&record__trim__descriptor, MEDIUM, false},
    [RECORD__TYPE__CONSUMER_GROUP] = {&record__consumer_group__descriptor, MEDIUM, false},
    [RECORD__TYPE__OFFSET] = {&record__offset__descriptor, MEDIUM, false},
    [RECORD__TYPE__DRAIN] = {&record__drain__descriptor, MEDIUM, false},
    [RECORD__TYPE__FORMAT] = {&record__format__descriptor, MEDIUM, false},
};

const struct protocol native_protocol = {"client", 'C', 1, 1, native_kinds, COUNT_OF(native_kinds)};
const struct protocol cluster_protocol = {"name server", 'N', 1, 1, cluster_kinds, COUNT_OF(cluster_kinds)};
const struct protocol replication_protocol = {
    "replication", 'R', 1, 1, replication_kinds, COUNT_OF(replication_kinds)};
const struct protocol liveness_protocol = {"liveness", 'L', 1, 1, liveness_kinds, COUNT_OF(liveness_kinds)};
const struct protocol gateway_protocol = {"gateway", 'G', 1, 1, gateway_kinds, COUNT_OF(gateway_kinds)};
const struct protocol journal_protocol = {"journal", 'J', 1, 1, journal_kinds, COUNT_OF(journal_kinds)};
