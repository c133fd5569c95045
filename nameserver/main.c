#include "common/log.h"
#include "common/os/os.h"
#include "common/os/service.h"
#include "common/program.h"
#include "common/text.h"
#include "nameserver/web.h"

#include <stdlib.h>

struct config {
    struct program_options common;
    uint16_t port;
    char default_group[LABEL_MAX + 1];
};

static const struct option_spec specs[] = {
    PROGRAM_OPTION_SPECS,
    {"port", offsetof(struct config, port), &option_port, "9876", "port for brokers and clients", 0, 0,
     false},
    {"default-group", offsetof(struct config, default_group), &option_label, NULL,
     "group for topics, new destinations and ActiveMQ clients (default: the oldest)", 0, 0, false},
};

static int complete(void *arg, struct error *err)
{
    const struct config *config = arg;
    if (config->port == 0)
        return error_set(err, ERR_INVALID, "--port cannot be off: it is the only one");
    return program_need_credential(&config->common, config->common.secrets.count > 0, "--secret-file", err);
}

static const struct program program = {
    .name = "tandemq-nameserver",
    .usage = "Usage: tandemq-nameserver --data DIR [options]\n\n"
             "Tells clients where the masters are, and keeps the record of who may be master.\n"
             "Run one, or three to survive the loss of one.",
    .options = {specs, COUNT_OF(specs), .has_config_file = true},
    .complete = complete,
};

int main(int argc, char **argv)
{
    static struct config config;
    program_configure(&program, argc, argv, &config);
    service_choose_log(&config.common);
    struct address address = address_of(config.common.host, config.port);

    struct loop *loop = loop_new(argv);
    loop_on_stop_signal(loop, loop_break, loop);
    struct nameserver *server = NULL;
    struct http_server *web = NULL;
    struct error err;
    int rc = service_secure(loop, &config.common, &err);
    if (rc == 0)
        rc = nameserver_open(&server, loop, &address, config.common.data, &config.common.secrets, &err);
    if (rc == 0)
        rc = web_open(&web, loop, server, &err);
    if (rc == 0) {
        service_announce(&program, &config);
        nameserver_configure(server, config.default_group, loop_descriptor_limit());
        loop_run(loop);
    }
    http_close(web);
    if (server != NULL)
        nameserver_close(server);
    if (rc == 0)
        log_info("stopped");
    loop_free(loop);
    return rc == 0 ? EXIT_SUCCESS : program_fail(&program, &err, EXIT_FAILURE);
}
