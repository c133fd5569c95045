#include "broker/admin/admin.h"
#include "client/library/base/vm.h"
#include "common/conn.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/os/os.h"
#include "common/spawn.h"

#include <errno.h>
#include <semaphore.h>
#include <sys/socket.h>
#include <tandemq_broker.h>
#include <unistd.h>

enum {
    WORDS_MAX = 256,
};

struct tq_broker {
    struct broker_config config;
    pthread_t thread;
    sem_t started;
    /* Carries the numbers of new connections' descriptors to the broker's thread. Its end stops the broker.
     */
    int hatch[2];
    struct loop *loop;
    struct socket *inside;
    struct broker *broker;
    int rc;
    struct error err;
};

static _Thread_local struct error last_error;
static pthread_mutex_t options_lock = PTHREAD_MUTEX_INITIALIZER;
static tq_broker_log_fn *log_writer;
static void *log_arg;

const char *tq_broker_last_error(void)
{
    return last_error.text;
}

static void forward_log(enum log_level level, const char *text)
{
    log_writer(log_arg, log_level_name(level), text);
}

void tq_broker_set_log(tq_broker_log_fn *write, void *arg)
{
    log_writer = write;
    log_arg = arg;
    log_set_sink(write != NULL ? forward_log : NULL);
}

static bool pass_connection(void *arg, int descriptor)
{
    const tq_broker *self = arg;
    return send(self->hatch[0], &descriptor, sizeof descriptor, MSG_NOSIGNAL) == (ssize_t)sizeof descriptor;
}

static void on_hatch(void *arg, bool readable, bool writable)
{
    tq_broker *self = arg;
    int descriptors[TLS_RECORD_SIZE / sizeof(int)];
    size_t size = 0;
    struct error err;
    (void)readable;
    (void)writable;
    if (socket_read(self->inside, descriptors, sizeof descriptors, &size, &err) != 0) {
        socket_want(self->inside, false, false);
        broker_stop(self->broker, loop_break, self->loop);
    } else if (size == sizeof(int)) {
        broker_adopt(self->broker, socket_adopt(self->loop, descriptors[0]));
    }
}

static void *run(void *arg)
{
    tq_broker *self = arg;
    struct admin *admin = NULL;
    self->loop = loop_new(NULL);
    self->inside = socket_adopt(self->loop, self->hatch[1]);
    broker_fit_connections(&self->config, loop_descriptor_limit());
    int rc = broker_open(&self->broker, self->loop, &self->config, &self->err);
    if (rc == 0 && self->config.http_port != 0)
        rc = admin_open(&admin, self->broker, &self->config, &self->err);
    self->rc = rc;
    sem_post(&self->started);
    if (rc == 0) {
        socket_watch(self->inside, on_hatch, self);
        socket_want(self->inside, true, false);
        loop_run(self->loop);
    }
    admin_close(admin);
    if (self->broker != NULL)
        broker_close(self->broker);
    /* After a failed start, clients may have knocked meanwhile. */
    shutdown(self->hatch[1], SHUT_RD);
    for (int descriptor;
         recv(self->hatch[1], &descriptor, sizeof descriptor, 0) == (ssize_t)sizeof descriptor;)
        close(descriptor);
    socket_close(self->inside);
    loop_free(self->loop);
    conn_leave_thread();
    return NULL;
}

/* The program may change its working folder while the broker runs. */
static int anchor_folder(char folder[OPTION_TEXT_MAX], struct error *err)
{
    char base[OPTION_TEXT_MAX];
    char path[OPTION_TEXT_MAX];
    if (folder[0] == '/')
        return 0;
    if (getcwd(base, sizeof base) == NULL ||
        snprintf(path, sizeof path, "%s/%s", base, folder) >= (int)sizeof path)
        return error_set(err, ERR_INVALID, "the folder's whole path is unknown or too long");
    text_copy(folder, OPTION_TEXT_MAX, path);
    return 0;
}

static int check_options(struct broker_config *config, const char *name, const char *folder,
                         struct error *err)
{
    const struct program_options *common = &config->common;
    if (strcmp(config->name, name) != 0 || strcmp(common->data, folder) != 0)
        return error_set(err, ERR_INVALID, "an embedded broker takes no --name or --data");
    if (common->tls_cert[0] != '\0' || common->tls_ca[0] != '\0' || config->mode.shared_store ||
        config->multicast[0] != '\0' || common->log_json || common->print_config || common->check_config)
        return error_set(err, ERR_INVALID,
                         "an embedded broker has no TLS, --shared-store, --multicast, --log-json, "
                         "--print-config or --check-config");
    int rc = anchor_folder(config->common.data, err);
    return rc != 0 ? rc : mode_load(&config->mode, err);
}

static int configure(struct broker_config *config, const char *name, const char *folder,
                     const char *const *options, struct error *err)
{
    struct option_spec specs[OPTIONS_MAX];
    struct program program = broker_program;
    const char *words[WORDS_MAX] = {"--name", name, "--data", folder};
    int count = 4;
    for (size_t i = 0; i < program.options.count; i++) {
        specs[i] = program.options.specs[i];
        if (specs[i].type == &option_port && specs[i].preset != NULL &&
            specs[i].offset != offsetof(struct broker_config, replication_port))
            specs[i].preset = "off";
    }
    program.options.specs = specs;
    program.options.ignores_environment = true;
    for (; options != NULL && *options != NULL; options++) {
        if (count == WORDS_MAX)
            return error_set(err, ERR_INVALID, "there are too many options; put them in a --config file");
        words[count++] = *options;
    }
    pthread_mutex_lock(&options_lock);
    struct option_result result;
    int rc = program_load(&program, count, (char **)words, config, &result, err);
    if (rc == 0 && (result.help || result.version))
        rc = error_set(err, ERR_INVALID, "an embedded broker takes no --help or --version");
    if (rc == 0)
        rc = check_options(config, name, folder, err);
    pthread_mutex_unlock(&options_lock);
    return rc == 0 ? 0 : ERR_INVALID;
}

static void release(tq_broker *self)
{
    broker_config_release(&self->config);
    sem_destroy(&self->started);
    free(self);
}

static int launch(tq_broker *self)
{
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, self->hatch) != 0)
        return error_from_errno(&self->err, "cannot start the broker");
    tq_status status = tq_vm_offer(self->config.name, pass_connection, self);
    if (status == TQ_OK && (errno = spawn_thread(&self->thread, run, self)) == 0)
        return 0;
    int rc = status == TQ_OK
                 ? error_from_errno(&self->err, "cannot start the broker")
                 : error_set(&self->err, status == TQ_IN_USE ? ERR_BUSY : ERR_IO, "%s", tq_last_error());
    if (status == TQ_OK)
        tq_vm_withdraw(self->config.name);
    close(self->hatch[0]);
    close(self->hatch[1]);
    return rc;
}

tq_status tq_broker_start(const char *name, const char *folder, const char *const *options,
                          tq_broker **broker)
{
    tq_broker *self = NEW(tq_broker);
    *broker = NULL;
    sem_init(&self->started, 0, 0);
    int rc = configure(&self->config, name, folder, options, &self->err);
    if (rc == 0)
        rc = launch(self);
    bool is_launched = rc == 0;
    while (is_launched && sem_wait(&self->started) != 0) {
    }
    rc = is_launched ? self->rc : rc;
    if (rc == 0) {
        *broker = self;
        return TQ_OK;
    }
    text_escape(last_error.text, sizeof last_error.text, self->err.text);
    (is_launched ? tq_broker_stop : release)(self);
    return rc == ERR_BUSY ? TQ_IN_USE : rc == ERR_INVALID ? TQ_INVALID : TQ_FAILED;
}

void tq_broker_stop(tq_broker *broker)
{
    if (broker == NULL)
        return;
    tq_vm_withdraw(broker->config.name);
    shutdown(broker->hatch[0], SHUT_WR);
    pthread_join(broker->thread, NULL);
    close(broker->hatch[0]);
    release(broker);
}
