/* The document of definitions, item by item. Queues, exchanges and bindings are written as RabbitMQ writes
 * them. */
#pragma once

#include "broker/admin/call.h"
#include "broker/core/definitions.h"

#define DOCUMENT_VERSION_KEY "tandemq_definitions"

enum {
    DOCUMENT_VERSION = 1,
    DOCUMENT_STEP = 500, /* items between two turns of the loop */
    UNSUPPORTED_NAMED_MAX = 10000,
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
struct import_pass {
    const struct admin *admin;
    struct core *core;
    json_t *planned;     /* as keys: the names that the checking pass has met */
    const char *vhost;   /* of the items that name none; NULL if that is not known */
    bool is_vhost_given; /* by the caller, so no item may name another */
    bool is_own;         /* else it is RabbitMQ's, whose further keys are passed over */
    bool only_checks; /* that it is well-formed, that nothing of its name differs, and that a binding has its
                         ends */

    json_t *item;        /* at hand */
    struct buffer table; /* its arguments, as AMQP has them */
};

int document_take(struct import_pass *pass, unsigned section, json_t *item, struct error *err);

struct unsupported {
    json_t *names; /* a line of text for each of the first ones; the caller frees it */
    size_t count;
};

/* The settings in RabbitMQ's export that decide where messages go or whether they survive, and that an import
 * cannot carry. Whatever is not known to be harmless counts as one. Any thread may call it. */
struct unsupported unsupported_find(json_t *document);
