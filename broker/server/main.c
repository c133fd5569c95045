#include "broker/admin/admin.h"
#include "broker/bridge/source.h"
#include "broker/server/multicast.h"
#include "broker/server/store_lock_wait.h"
#include "broker/store/kv.h"
#include "common/log.h"
#include "common/os/os.h"
#include "common/os/service.h"

#include <stdlib.h>

struct process {
    const struct broker_config *config;
    struct loop *loop;
    struct store_lock_wait *lock_wait;
    struct broker *broker;
    struct admin *admin;
    struct multicast *multicast;
    int rc;
    struct error err;
};

static void on_signal(void *arg)
{
    struct process *process = arg;
    log_info("stopping");
    if (process->broker != NULL)
        broker_stop(process->broker, loop_break, process->loop);
    else
        loop_break(process->loop);
}

static void start(void *arg)
{
    struct process *process = arg;
    const struct broker_config *config = process->config;
    int rc = config->mode.shared_store && !shared_store_is_mounted(config)
                 ? ERR_BUSY
                 : broker_open(&process->broker, process->loop, config, &process->err);
    if (rc == ERR_BUSY && config->mode.shared_store) {
        if (process->lock_wait != NULL)
            return;
        rc = store_lock_wait_open(&process->lock_wait, process->loop, config, start, process, &process->err);
    } else {
        if (process->lock_wait != NULL && process->broker != NULL)
            broker_recall_peers(process->broker, store_lock_wait_peers(process->lock_wait));
        store_lock_wait_close(process->lock_wait);
        process->lock_wait = NULL;
    }
    if (process->broker != NULL && config->http_port != 0)
        rc = admin_open(&process->admin, process->broker, config, &process->err);
    if (rc == 0 && process->broker != NULL && config->multicast[0] != '\0')
        rc = multicast_open(&process->multicast, process->broker, config, &process->err);
    process->rc = rc;
    if (rc != 0)
        loop_break(process->loop);
}

static int complete(void *config, struct error *err)
{
    struct broker_config *broker = config;
    int rc = broker_program.complete(config, err);
    if (rc == 0)
        rc = sources_prepare(&broker->bridges, broker->amqp_virtual_hosts, err);
    return rc != 0 ? rc : mode_load(&broker->mode, err);
}

static void start_compactor(void *arg)
{
    (void)arg;
    kv_start_compactor();
}

static void compact_in_background(struct loop *loop)
{
    struct worker *worker = worker_new_background(loop, "compactor");
    struct job job = {.run = start_compactor};
    worker_submit(worker, &job);
    worker_free(worker);
}

/* Read by jemalloc. One arena, because what a worker allocates the loop frees; and batches, which come and go
 * by the megabyte, are not returned to the kernel at once. */
__attribute__((visibility("default"))) const char *malloc_conf = "narenas:1,dirty_decay_ms:2000";

int main(int argc, char **argv)
{
    static struct broker_config config;
    struct program program = broker_program;
    program.complete = complete;
    program_configure(&program, argc, argv, &config);
    service_choose_log(&config.common);
    struct process process = {.config = &config, .loop = loop_new(argv)};
    broker_fit_connections(&config, loop_descriptor_limit());
    compact_in_background(process.loop);
    loop_on_stop_signal(process.loop, on_signal, &process);
    process.rc = service_secure(process.loop, &config.common, &process.err);
    if (process.rc == 0)
        start(&process);
    if (process.rc == 0) {
        service_announce(&program, &config);
        loop_run(process.loop);
    }
    store_lock_wait_close(process.lock_wait);
    multicast_close(process.multicast);
    admin_close(process.admin);
    if (process.broker != NULL)
        broker_close(process.broker);
    if (process.rc == 0)
        log_info("stopped");
    loop_free(process.loop);
    broker_config_release(&config);
    return process.rc == 0 ? EXIT_SUCCESS : program_fail(&program, &process.err, EXIT_FAILURE);
}
