#include "broker/bridge/sources.h"

#include "broker/protocols/amqp/declarations.h"
#include "common/tls.h"

static int check_authority(const char *path, struct error *err)
{
    struct ssl_ctx_st *context = NULL;
    int rc = path[0] != '\0' ? tls_context_for_dialing(&context, &(struct tls_files){"", "", path}, err) : 0;
    if (rc != 0)
        return error_wrap(err, rc, "tls-ca");
    tls_context_free(context);
    return 0;
}

static int choose_source(struct bridge_settings *settings, struct error *err)
{
    if (settings->kind == BRIDGE_ACTIVEMQ)
        settings->source = &activemq_source;
    if (settings->kind != BRIDGE_RABBITMQ)
        return 0;
#ifdef TANDEMQ_HAS_LIBRABBITMQ
    settings->source = &rabbitmq_source;
    return rabbitmq_load(err) == 0 ? 0 : error_wrap(err, ERR_NOT_FOUND, "from-rabbitmq needs librabbitmq");
#else
    return error_set(err, ERR_INVALID,
                     "from-rabbitmq needs a broker that was built with librabbitmq's headers installed");
#endif
}

static int choose_space(struct bridge_settings *settings, const char *virtual_hosts, struct error *err)
{
    const char *name = settings->virtual_host[0] != '\0' ? settings->virtual_host : "/";
    settings->vhost = vhost_from_text(name);
    return vhost_check(name, virtual_hosts, err) == 0
               ? 0
               : error_wrap(err, ERR_INVALID, "the messages go to the virtual host of the same name here");
}

int sources_prepare(struct bridge_sections *sections, const char *virtual_hosts, struct error *err)
{
    for (size_t i = 0; i < sections->count; i++) {
        int rc = check_authority(sections->at[i]->tls_ca, err);
        if (rc == 0)
            rc = choose_source(sections->at[i], err);
        if (rc == 0)
            rc = choose_space(sections->at[i], virtual_hosts, err);
        if (rc != 0)
            return error_wrap(err, rc, "[bridge %s]", sections->at[i]->name);
    }
    return 0;
}
