/* The config file's [bridge NAME] sections. docs/bridges.md describes each key. */
#pragma once

#include "broker/model/message.h"
#include "common/address.h"
#include "common/options.h"
#include "common/secret.h"
#include "common/text.h"

enum {
    BRIDGES_MAX = 16,
};

enum bridge_kind {
    BRIDGE_FORWARD,
    BRIDGE_ACTIVEMQ,
    BRIDGE_RABBITMQ,
};

/* Names or patterns. */
struct name_list {
    size_t count;
    const char *at[COMPOSITE_PARTS_MAX];
    char space[OPTION_TEXT_MAX];
};

/* A name_list, with commas between the names. */
void name_list_format(const void *field, char out[OPTION_TEXT_MAX]);

struct bridge_settings {
    char name[LABEL_MAX + 1];
    uint64_t given;
    struct address_list nameservers;
    char group[LABEL_MAX + 1];
    struct address_list brokers;
    struct address_list activemq;
    struct address_list rabbitmq;
    struct name_list queues;
    struct name_list topics;
    bool on_demand;
    uint64_t max_hops;
    char virtual_host[OPTION_TEXT_MAX];
    char user[OPTION_TEXT_MAX];
    char password_file[OPTION_TEXT_MAX];
    char tls_ca[OPTION_TEXT_MAX];

    enum bridge_kind kind; /* these two: once it is completed */
    char password[SECRET_SIZE_MAX + 1];
    const struct source_ops *source; /* these two: of a drain; set by the program, see source.h */
    const char *vhost;
};

/* A zeroed one has none. */
struct bridge_sections {
    struct bridge_settings *at[BRIDGES_MAX];
    size_t count;
};

bool section_is_bridge(const char *name);
/* For option_table.open_section. */
int bridge_sections_open(struct bridge_sections *sections, const char *name, struct option_section *section,
                         struct error *err);
/* Checks them, and reads their passwords. */
int bridge_sections_complete(struct bridge_sections *sections, struct error *err);
void bridge_sections_print(const struct bridge_sections *sections, FILE *out);
void bridge_sections_release(struct bridge_sections *sections);

/* Whether the bridge is for this queue or topic. Wildcards pass over the broker's own. */
bool bridge_covers(const struct bridge_settings *settings, struct destination destination);
/* Whether it is one of the broker's own, which only its exact name covers, and is not named. */
bool bridge_passes_over(const struct bridge_settings *settings, struct destination destination);
