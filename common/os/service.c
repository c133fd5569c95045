#include "common/os/service.h"

#include "common/log.h"
#include "common/os/os.h"

#include <string.h>
#include <systemd/sd-daemon.h>

void service_choose_log(const struct program_options *options)
{
    if (options->log_json)
        log_set_sink(log_as_json);
}

struct security {
    struct loop *loop;
    const struct program_options *options;
};

static int load_tls(const struct security *security, struct error *err)
{
    struct loop_tls tls = {.is_optional = security->options->tls_optional};
    int rc = program_load_tls(security->options, &tls.accepting, &tls.dialing, err);
    if (rc == 0)
        loop_use_tls(security->loop, &tls);
    return rc;
}

static void reload(void *arg)
{
    const struct security *security = arg;
    struct error err;
    if (security->options->tls_cert[0] == '\0' && security->options->tls_ca[0] == '\0')
        log_info("there are no certificates to reload");
    else if (load_tls(security, &err) == 0)
        log_info("reloaded the certificates");
    else
        log_error("keeping the old certificates: %s", err.text);
}

int service_secure(struct loop *loop, const struct program_options *options, struct error *err)
{
    static struct security security; /* as signals are, it is the process's */
    security = (struct security){loop, options};
    loop_on_reload_signal(loop, reload, &security);
    if (options->tls_cert[0] == '\0' && !address_is_loopback(options->host))
        log_warning("without --tls-cert, passwords and messages cross the network unencrypted");
    return load_tls(&security, err);
}

void service_announce(const struct program *program, const void *config)
{
    char description[2 * OPTION_TEXT_MAX];
    char line[OPTION_LINE_MAX];
    snprintf(description, sizeof description, "%s %s", program->name, TANDEMQ_VERSION);
    for (size_t i = 0; i < program->options.count; i++) {
        size_t used = strlen(description);
        if (options_format(&program->options.specs[i], config, line, sizeof line))
            snprintf(description + used, sizeof description - used, "%s %s", i == 0 ? ":" : ";", line);
    }
    log_info("%s", description);
    sd_notify(0, "READY=1");
}
