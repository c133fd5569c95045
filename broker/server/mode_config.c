#include "broker/server/mode_config.h"

#include <unistd.h>

#define ETCD_SCHEME "etcd://"

enum {
    PORT_ETCD = 2379,
};

static bool is_given(const char *text)
{
    return text[0] != '\0';
}

static int parse_etcd(struct etcd_config *etcd, const char *text, struct error *err)
{
    char members[OPTION_TEXT_MAX];
    if (!text_begins_with(text, ETCD_SCHEME) || strchr(text, '@') != NULL)
        return error_set(err, ERR_INVALID,
                         "it must be nameservers, or like etcd://A,B,C or etcd://A:2379,B:2379/PREFIX");
    text += strlen(ETCD_SCHEME);
    size_t size = strcspn(text, "/");
    text_copy(members, size + 1, text);
    const char *prefix = strlen(text + size) > 1 ? text + size : "/tandemq";
    if (!text_is_printable(prefix, ETCD_PREFIX_MAX))
        return error_set(err, ERR_INVALID, "the prefix must be at most %d bytes of text", ETCD_PREFIX_MAX);
    text_copy(etcd->prefix, strlen(prefix) + (prefix[strlen(prefix) - 1] != '/'), prefix);
    int rc = address_parse_list(&etcd->members, members, PORT_ETCD, err);
    return rc == 0 && etcd->members.count == 0 ? error_set(err, ERR_INVALID, "it names no member of etcd")
                                               : rc;
}

static int read_password(char password[SECRET_SIZE_MAX + 1], const char *path, const char *option,
                         struct error *err)
{
    int rc = is_given(path) ? secret_read(password, path, err) : 0;
    return rc == 0 ? 0 : error_wrap(err, rc, "%s", option);
}

static int complete_etcd(struct mode_config *config, struct error *err)
{
    struct etcd_config *etcd = &config->etcd;
    *etcd = (struct etcd_config){.ca = config->arbiter_ca,
                                 .certificate = config->arbiter_cert,
                                 .key = config->arbiter_key,
                                 .user = config->arbiter_user};
    if (config->arbiter_kind != CLUSTER__KEEPER__ETCD) {
        bool has_detail = is_given(etcd->ca) || is_given(etcd->certificate) || is_given(etcd->key) ||
                          is_given(etcd->user) || is_given(config->arbiter_password_file);
        return has_detail
                   ? error_set(err, ERR_INVALID, "the --arbiter-... options need --arbiter etcd://A,B,C")
                   : 0;
    }
    if (parse_etcd(etcd, config->arbiter, err) != 0)
        return error_wrap(err, ERR_INVALID, "--arbiter");
    if (is_given(etcd->certificate) != is_given(etcd->key) || (is_given(etcd->key) && !is_given(etcd->ca)))
        return error_set(err, ERR_INVALID,
                         "--arbiter-cert and --arbiter-key go together, and need --arbiter-ca");
    if (is_given(etcd->user) != is_given(config->arbiter_password_file))
        return error_set(err, ERR_INVALID, "--arbiter-user and --arbiter-password-file go together");
    const char *const files[] = {etcd->ca, etcd->certificate, etcd->key};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (is_given(files[i]) && access(files[i], R_OK) != 0)
            return error_from_errno(err, "cannot read %s", files[i]);
    return read_password(etcd->password, config->arbiter_password_file, "--arbiter-password-file", err);
}

int mode_config_complete(struct mode_config *config, struct error *err)
{
    bool has_etcd = is_given(config->arbiter) && strcmp(config->arbiter, "nameservers") != 0;
    bool has_database = is_given(config->connection);
    if (has_etcd + has_database + config->shared_store > 1)
        return error_set(err, ERR_INVALID, "--arbiter, --database and --shared-store exclude each other");
    if (is_given(config->database_password_file) && !has_database)
        return error_set(err, ERR_INVALID, "--database-password-file needs --database");
    config->arbiter_kind = has_etcd               ? CLUSTER__KEEPER__ETCD
                           : has_database         ? CLUSTER__KEEPER__DATABASE
                           : config->shared_store ? CLUSTER__KEEPER__SHARED_STORE
                                                  : CLUSTER__KEEPER__NAMESERVERS;
    config->database.connection = config->connection;
    int rc = complete_etcd(config, err);
    return rc != 0 ? rc
                   : read_password(config->database.password, config->database_password_file,
                                   "--database-password-file", err);
}
