/* What selectors and exchanges see of a message. */
#pragma once

#include "broker/model/consume.h"
#include "broker/selector/selector.h"
#include "proto/frame.h"

/* What all selectors of a broker share. */
struct matcher {
    const struct format *const *formats; /* by payload_format */
    const char *jms_id_prefix;           /* optional: lets selectors find the ids that the broker has given */
    uint64_t *work;
    size_t selector_bytes;
};

/* Counts it among the broker's selectors until it is freed, which the caller must do after ERR_LIMIT too.
 * Accepts NULL. */
int matcher_admit(struct matcher *matcher, struct selector *selector, struct error *err);

/* Questions about one message's header fields and properties. */
struct message_properties {
    struct matcher *matcher;
    const struct format *format;
    const struct delivery *subject; /* it needs only its envelope */
    struct bytes payload;
    const void *memo;
    size_t searches; /* of the payload; after a few, all that it has is listed by name */
    uint64_t work_per_search;
    struct named_value *listed;
    size_t listed_count;
    size_t listed_capacity;
    uint64_t print;      /* for the key of the latest selector that had one */
    bool wants_jms_id;   /* as JMS shows it */
    struct value jms_id; /* once it is made */
    struct arena arena;
};

void properties_begin(struct message_properties *properties, struct matcher *matcher,
                      const struct delivery *subject, struct bytes payload);
/* The value lives until properties_end. */
struct value properties_look_up(void *properties, const char *name);
/* Visits each name for which a look-up may find something. The visitor may look up. */
void properties_list_names(struct message_properties *properties, void (*visit)(void *arg, struct bytes name),
                           void *arg);
/* Whether the selector's key shows that it does not match. It costs next to nothing after the first time. */
bool properties_rule_out(struct message_properties *properties, struct selector_key key);
bool properties_matches(struct message_properties *properties, const struct selector *selector);
void properties_end(struct message_properties *properties);
bool message_matches(struct matcher *matcher, const struct selector *selector, const struct delivery *subject,
                     struct bytes payload);
