/* The document of definitions, item by item. Queues, exchanges and bindings are written as RabbitMQ writes
 * them. */
#pragma once

#include "broker/admin/call.h"
#include "broker/core/definitions.h"

#define DOCUMENT_VERSION_KEY "tandemq_definitions"

enum {
    DOCUMENT_VERSION = 1,
    DOCUMENT_STEP = 500, /* items between two turns of the loop */
};

/* A section is a definition_kind, or that of the streams. */
enum {
    SECTION_STREAMS = DEFINITION_KINDS,
    SECTIONS,
};

/* The key of each one's list. */
extern const char *const document_sections[SECTIONS];

json_t *document_describe(enum definition_kind kind, const struct defined *defined);

/* How one pass of an import treats its items. */
struct taking {
    const struct admin *admin;
    struct core *core;
    json_t *planned;     /* as keys: the names that the checking pass has met */
    const char *vhost;   /* of the items that name none; NULL if that is not known */
    bool is_vhost_given; /* by the caller, so no item may name another */
    bool is_own;         /* else it is RabbitMQ's, whose further keys are passed over */
    bool only_checks; /* that it is well-formed, that nothing of its name differs, and that a binding has its
                         ends */
};

int document_take(const struct taking *taking, unsigned section, json_t *item, struct error *err);
