#include "broker/admin/admin.h"
#include "common/log.h"
#include "common/os/os.h"
#include "common/os/service.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    OWN_DESCRIPTORS = 1024 /* the checkpoint's files, the journal, the cluster's links and the HTTP port */
};

struct process {
    struct loop *loop;
    struct broker *broker;
};

static void on_stopped(void *loop)
{
    loop_break(loop);
}

static void on_signal(void *arg)
{
    struct process *process = arg;
    log_info("stopping");
    broker_stop(process->broker, on_stopped, process->loop);
}

/* Clients must never take the descriptors that the journal needs. */
static void fit_connections(struct broker_config *config)
{
    uint64_t limit = loop_descriptor_limit();
    uint64_t most = limit > 2 * (uint64_t)OWN_DESCRIPTORS ? limit - OWN_DESCRIPTORS : limit / 3;
    config->max_connections = MINIMUM(config->max_connections, most);
}

/* Read by jemalloc. One arena, because what a worker allocates the loop frees; and batches, which come and go
 * by the megabyte, are not returned to the kernel at once. */
__attribute__((visibility("default"))) const char *malloc_conf = "narenas:1,dirty_decay_ms:2000";

int main(int argc, char **argv)
{
    static struct broker_config config;
    program_configure(&broker_program, argc, argv, &config);
    service_choose_log(&config.common);
    struct process process = {.loop = loop_new(argv)};
    fit_connections(&config);
    loop_on_stop_signal(process.loop, on_signal, &process);
    struct error err;
    struct admin *admin = NULL;
    int rc = service_secure(process.loop, &config.common, &err);
    if (rc == 0)
        rc = broker_open(&process.broker, process.loop, &config, &err);
    if (rc == 0 && config.http_port != 0)
        rc = admin_open(&admin, process.broker, &config, &err);
    if (rc == 0) {
        service_announce(&broker_program, &config);
        loop_run(process.loop);
    }
    admin_close(admin);
    if (process.broker != NULL)
        broker_close(process.broker);
    if (rc == 0)
        log_info("stopped");
    loop_free(process.loop);
    policies_release(&config.policies);
    return rc == 0 ? EXIT_SUCCESS : program_fail(&broker_program, &err, EXIT_FAILURE);
}
