#include "broker/bridge/source.h"

#include "broker/protocols/amqp/declarations.h"
#include "common/tls.h"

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

static int prepare(struct bridge_settings *settings, const char *virtual_hosts, struct error *err)
{
    const char *vhost = settings->virtual_host[0] != '\0' ? settings->virtual_host : "/";
    struct ssl_ctx_st *context = NULL;
    int rc = settings->tls_ca[0] != '\0'
                 ? tls_context_for_dialing(&context, &(struct tls_files){"", "", settings->tls_ca}, err)
                 : 0;
    if (rc != 0)
        return error_wrap(err, rc, "tls-ca");
    tls_context_free(context);
    rc = choose_source(settings, err);
    if (rc == 0 && vhost_check(vhost, virtual_hosts, err) != 0)
        return error_wrap(err, ERR_INVALID, "the messages go to the virtual host of the same name here");
    settings->vhost = vhost_from_text(vhost);
    return rc;
}

int sources_prepare(struct bridge_sections *sections, const char *virtual_hosts, struct error *err)
{
    for (size_t i = 0; i < sections->count; i++) {
        int rc = prepare(sections->at[i], virtual_hosts, err);
        if (rc != 0)
            return error_wrap(err, rc, "[bridge %s]", sections->at[i]->name);
    }
    return 0;
}
