#include "common/os/service.h"

#include "common/log.h"

#include <systemd/sd-daemon.h>

void service_choose_log(const struct program_options *options)
{
    if (options->log_json)
        log_set_sink(log_as_json);
}

void service_announce(const struct program *program, const void *config)
{
    char description[OPTION_TEXT_MAX];
    program_describe(program, config, description, sizeof description);
    log_info("%s", description);
    sd_notify(0, "READY=1");
}
