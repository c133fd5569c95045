/* tandemq receive, browse and unsubscribe */
#include "client/cli/cli.h"
#include "client/cli/messages/json.h"
#include "client/library/consumer/consumer.h"
#include "common/clock.h"
#include "common/units.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#define BATCH_SIZE (64 * KIB) /* a batch ends with the line that reaches this */

enum {
    BATCH_MESSAGES_MAX = 256,
    BROWSE_PREFETCH = 1024,
    LAST_LINE_WAIT_MS = 1000, /* after a signal, for the reader to take the rest of a line */
};

struct receive_config {
    struct invocation cli;
    uint64_t count;   /* UINT64_MAX: no end */
    uint64_t idle_ms; /* likewise */
    uint64_t prefetch;
    bool exclusive;
    bool browse;
    char selector[OPTION_TEXT_MAX];
    char durable[OPTION_TEXT_MAX];
    char client_id[OPTION_TEXT_MAX];
    char reject[OPTION_TEXT_MAX];
    char consumer_group[OPTION_TEXT_MAX];
    char from[OPTION_TEXT_MAX];
    uint64_t partition; /* UINT64_MAX: all */
};

/* Messages whose lines go out in one write. */
struct batch {
    tq_message *messages[BATCH_MESSAGES_MAX];
    size_t ends[BATCH_MESSAGES_MAX]; /* of each line in `text` */
    size_t count;
    char *text;
    size_t size;
    size_t capacity;
};

static int append(const char *data, size_t size, void *arg)
{
    struct batch *batch = arg;
    if (size > batch->capacity - batch->size) {
        batch->capacity = MAXIMUM(2 * (batch->size + size), BATCH_SIZE);
        batch->text = cli_need(realloc(batch->text, batch->capacity));
    }
    if (size > 0)
        memcpy(batch->text + batch->size, data, size);
    batch->size += size;
    return 0;
}

static void batch_add(struct batch *batch, tq_message *message, bool json)
{
    if (json) {
        json_t *object = json_of_message(message);
        json_dump_callback(object, append, batch, 0);
        json_decref(object);
    } else {
        append(tq_message_body(message), tq_message_body_size(message), batch);
    }
    append("\n", 1, batch);
    batch->messages[batch->count] = message;
    batch->ends[batch->count++] = batch->size;
}

/* Returns how many lines are wholly written. After a signal it tries only to finish the line it has begun. */
static size_t batch_write(const struct batch *batch, int *error_number)
{
    size_t written = 0;
    size_t lines = 0;
    while (lines < batch->count) {
        size_t size = batch->size - written;
        struct pollfd output = {STDOUT_FILENO, POLLOUT, 0};
        if (cli_is_stopping()) {
            bool is_mid_line = written > (lines > 0 ? batch->ends[lines - 1] : 0);
            if (!is_mid_line || poll(&output, 1, LAST_LINE_WAIT_MS) <= 0)
                break;
            size = MINIMUM(batch->ends[lines] - written, (size_t)PIPE_BUF);
        }
        ssize_t result = write(STDOUT_FILENO, batch->text + written, size);
        if (result < 0 && errno == EAGAIN) {
            poll(&output, 1, CLI_POLL_MS);
        } else if (result < 0 && errno != EINTR) {
            *error_number = errno;
            break;
        }
        written += result > 0 ? (size_t)result : 0;
        while (lines < batch->count && batch->ends[lines] <= written)
            lines++;
    }
    return lines;
}

/* Rejects that many messages, or without a cause acknowledges them. */
static tq_status batch_settle(const struct batch *batch, size_t lines, tq_consumer *consumer,
                              const char *cause)
{
    tq_status status = TQ_NOT_HELD;
    if (cause[0] == '\0') {
        while (lines > 0 && status == TQ_NOT_HELD)
            status = tq_ack_through(consumer, batch->messages[--lines]);
        return status;
    }
    for (size_t i = 0; i < lines && (status == TQ_OK || status == TQ_NOT_HELD); i++)
        status = tq_reject(consumer, batch->messages[i], cause);
    return status;
}

/* TQ_NOT_HELD is left for the final flush to report. */
static int batch_finish(struct batch *batch, const struct receive_config *config, tq_consumer *consumer)
{
    int error_number = 0;
    size_t lines = batch_write(batch, &error_number);
    tq_status status = config->browse ? TQ_OK : batch_settle(batch, lines, consumer, config->reject);
    for (size_t i = 0; i < batch->count; i++)
        tq_message_free(batch->messages[i]);
    batch->count = 0;
    batch->size = 0;
    if (error_number != 0)
        return cli_fail(EXIT_FAILURE, "cannot write the output: %s", strerror(error_number));
    if (status != TQ_OK && status != TQ_NOT_HELD)
        return cli_fail(EXIT_FAILURE, "%s; the last lines may come again", tq_last_error());
    return EXIT_SUCCESS;
}

/* TQ_TIMEOUT: the queue has been idle for long enough, or a signal came. */
static tq_status wait_for_message(tq_client *client, tq_consumer *consumer, uint64_t idle_ms,
                                  tq_message **message)
{
    uint64_t started_ms = clock_ms();
    uint64_t connected_ms = tq_client_connected_ms(client);
    tq_status status = TQ_TIMEOUT;
    while (!cli_is_stopping() && (status = tq_receive(consumer, CLI_POLL_MS / 2, message)) == TQ_TIMEOUT)
        if (clock_ms() - started_ms >= idle_ms && tq_client_connected_ms(client) - connected_ms >= idle_ms)
            return consumer_check_whole(consumer) == TQ_OK ? TQ_TIMEOUT : TQ_UNAVAILABLE;
    return status;
}

static int print_messages(const struct receive_config *config, tq_client *client, tq_consumer *consumer)
{
    struct batch batch = {0};
    int exit_code = EXIT_SUCCESS;
    for (uint64_t left = config->count; left > 0 && exit_code == EXIT_SUCCESS;) {
        tq_message *message = NULL;
        tq_status status = wait_for_message(client, consumer, config->idle_ms, &message);
        if (status != TQ_OK) {
            if (status != TQ_TIMEOUT && status != TQ_END)
                exit_code = cli_fail(EXIT_FAILURE, "%s", tq_last_error());
            break;
        }
        do
            batch_add(&batch, message, config->cli.json);
        while (--left > 0 && batch.count < BATCH_MESSAGES_MAX && batch.size < BATCH_SIZE &&
               (status = tq_receive(consumer, 0, &message)) == TQ_OK);
        struct outcome last = status_keep(status);
        exit_code = batch_finish(&batch, config, consumer);
        /* Unlike the other failures, this one is told only once. */
        if (exit_code == EXIT_SUCCESS && last.status == TQ_INTERRUPTED)
            exit_code = cli_fail(EXIT_FAILURE, "%s", last.cause.text);
    }
    free(batch.text);
    return exit_code;
}

/* Until the consumer is open there is nothing to settle. */
static void quit_at_once(int number)
{
    (void)number;
    _exit(EXIT_SUCCESS);
}

static bool read_number(const char *text, uint64_t *number)
{
    return units_parse_count(text, number, ERROR_IGNORED) == 0;
}

static bool read_time_ms(const char *text, uint64_t *time_ms)
{
    struct tm parts = {0};
    const char *end = strptime(text, "%Y-%m-%dT%H:%M:%SZ", &parts);
    int day = parts.tm_mday; /* which timegm moves on if the month has no such day */
    time_t seconds = end != NULL && *end == '\0' ? timegm(&parts) : -1;
    *time_ms = (uint64_t)seconds * 1000;
    return (seconds >= 0 && parts.tm_mday == day) || (text[0] == '@' && read_number(text + 1, time_ms));
}

static void configure_stream(tq_consumer_options *options, const struct receive_config *config)
{
    bool is_stream = text_begins_with(config->cli.arguments[0], "stream:");
    bool has_group = config->consumer_group[0] != '\0';
    const char *from = config->from;
    uint64_t at = 0;
    if (!is_stream && (has_group || from[0] != '\0' || config->partition != UINT64_MAX))
        cli_refuse("--consumer-group, --from and --partition are for streams");
    if (is_stream && (config->durable[0] != '\0' || config->reject[0] != '\0'))
        cli_refuse("--durable and --reject are not for streams; see --consumer-group");
    if (strcmp(from, "end") == 0)
        tq_consumer_options_set_start(options, TQ_START_END, 0);
    else if (read_number(from, &at))
        tq_consumer_options_set_start(options, TQ_START_OFFSET, at);
    else if (read_time_ms(from, &at))
        tq_consumer_options_set_start(options, TQ_START_TIME, at);
    else if (from[0] != '\0' && strcmp(from, "first") != 0)
        cli_refuse("--from: '%s' is not first, end, an offset, 2030-01-31T12:00:00Z or @MILLISECONDS", from);
    if (config->partition != UINT64_MAX)
        tq_consumer_options_set_partition(options, (int32_t)config->partition);
    if (has_group && tq_consumer_options_set_durable(options, config->consumer_group, NULL) != TQ_OK)
        cli_refuse("--consumer-group: %s", tq_last_error());
}

static void configure(tq_consumer_options *options, const struct receive_config *config)
{
    bool is_durable = config->durable[0] != '\0';
    if (!is_durable && config->client_id[0] != '\0')
        cli_refuse("--client-id needs --durable");
    if (config->reject[0] != '\0' && !text_is_printable(config->reject, REJECT_CAUSE_MAX))
        cli_refuse("--reject: a cause must be at most %d bytes of printable UTF-8", REJECT_CAUSE_MAX);
    tq_consumer_options_set_exclusive(options, config->exclusive);
    tq_consumer_options_set_browse(options, config->browse);
    if (tq_consumer_options_set_selector(options, config->selector) != TQ_OK ||
        tq_consumer_options_set_durable(options, is_durable ? config->durable : NULL, config->client_id) !=
            TQ_OK)
        cli_refuse("%s", tq_last_error());
}

/* A signal kills a browse, so that a short listing never has the exit code of a whole one. */
static int connect_and_print(const struct receive_config *config, const tq_consumer_options *options)
{
    if (!config->browse) {
        signal(SIGINT, quit_at_once);
        signal(SIGTERM, quit_at_once);
    }
    tq_client *client = cli_connect(&config->cli.api.target, 0);
    if (client == NULL)
        return EXIT_FAILURE;
    if (!config->browse)
        cli_catch_signals();
    tq_consumer *consumer = cli_subscribe(client, config->cli.arguments[0], options);
    int exit_code = consumer != NULL ? print_messages(config, client, consumer) : EXIT_FAILURE;
    tq_status status = tq_client_close(client);
    if (exit_code != EXIT_SUCCESS || status == TQ_OK)
        return exit_code;
    if (status == TQ_NOT_HELD)
        return cli_fail(EXIT_SUCCESS, "warning: %s", tq_last_error());
    return cli_fail(status == TQ_UNKNOWN ? EXIT_UNKNOWN : EXIT_FAILURE, "%s; the last lines may come again",
                    tq_last_error());
}

static int run(void *arg)
{
    const struct receive_config *config = arg;
    tq_consumer_options *options =
        cli_consumer_options((size_t)MAXIMUM(MINIMUM(config->prefetch, config->count), 1));
    configure(options, config);
    configure_stream(options, config);
    int exit_code = connect_and_print(config, options);
    tq_consumer_options_free(options);
    return exit_code;
}

#define SELECTOR_FLAG                                               \
    COMMAND_FLAG(receive_config, "selector", selector, option_text, \
                 "only messages that match this JMS selector")
#define MESSAGES_AS_JSON JSON_FLAG("print each message as a JSON object, with its id, marks and properties")

static const struct option_spec receive_options[] = {
    {COMMAND_FLAG(receive_config, "count", count, option_count,
                  "stop after N messages; 0 only creates the queue or subscription")},
    {COMMAND_FLAG(receive_config, "idle", idle_ms, option_duration,
                  "stop once a master has had nothing to deliver for this long"),
     .least = 1},
    {COMMAND_FLAG(receive_config, "prefetch", prefetch, option_count,
                  "messages that may be unacknowledged at once"),
     .preset = "1024", .least = 1, .most = PREFETCH_MAX},
    {COMMAND_FLAG(receive_config, "durable", durable, option_text,
                  "for a topic: the name of a subscription that collects messages between runs")},
    {COMMAND_FLAG(receive_config, "client-id", client_id, option_text,
                  "the JMS client id that the durable name belongs to")},
    {COMMAND_FLAG(receive_config, "consumer-group", consumer_group, option_text,
                  "for a stream: share it with this group's other members, and go on from its offsets")},
    {COMMAND_FLAG(
        receive_config, "from", from, option_text,
        "for a stream: first (the default), end, an offset, 2030-01-31T12:00:00Z or @MILLISECONDS")},
    {COMMAND_FLAG(receive_config, "partition", partition, option_count,
                  "for a stream: read only this one, from 0"),
     .most = INT32_MAX},
    {COMMAND_FLAG(receive_config, "exclusive", exclusive, option_switch,
                  "for a queue: be its only consumer, or wait to be")},
    {COMMAND_FLAG(receive_config, "reject", reject, option_text,
                  "dead-letter each message with this cause, in place of acknowledging it")},
    {SELECTOR_FLAG},
    MESSAGES_AS_JSON,
    CLIENT_OPTIONS,
};

const struct command receive_command = {
    .name = "receive",
    .arguments = "queue:NAME|topic:NAME|stream:NAME ",
    .summary = "print messages, one a line, and acknowledge them",
    .description = "Prints each message on a line, and acknowledges it once the line is written. It goes on\n"
                   "through failovers until --count, --idle, SIGINT or SIGTERM ends it.\n"
                   "In a name, the word * between dots matches any word, and > all further words.\n",
    .options = {receive_options, COUNT_OF(receive_options), .max_arguments = 1},
    .destination = DESTINATION_REQUIRED,
    .config = &(struct receive_config){.count = UINT64_MAX, .idle_ms = UINT64_MAX, .partition = UINT64_MAX},
    .run = run,
};

static const struct option_spec browse_options[] = {
    {COMMAND_FLAG(receive_config, "count", count, option_count, "stop after N messages"), .least = 1},
    {SELECTOR_FLAG},
    MESSAGES_AS_JSON,
    CLIENT_OPTIONS,
};

const struct command browse_command = {
    .name = "browse",
    .arguments = "queue:NAME ",
    .summary = "print a queue's messages, and leave them there",
    .description =
        "Prints each message of the queue on a line, also one that a consumer holds, and leaves it there.\n"
        "Exits 1 if a failover cuts the listing short. Delayed messages wait in queue:TandemQ.Scheduled.\n",
    .options = {browse_options, COUNT_OF(browse_options), .max_arguments = 1},
    .destination = DESTINATION_REQUIRED,
    .config = &(struct receive_config){.count = UINT64_MAX,
                                       .idle_ms = UINT64_MAX,
                                       .partition = UINT64_MAX,
                                       .prefetch = BROWSE_PREFETCH,
                                       .browse = true},
    .run = run,
};

static int run_unsubscribe(void *arg)
{
    const struct receive_config *config = arg;
    if (config->durable[0] == '\0')
        cli_refuse("unsubscribe needs --durable NAME");
    if (durable_name_set(&(struct durable_name){0}, config->durable, config->client_id) != TQ_OK)
        cli_refuse("%s", tq_last_error());
    tq_client *client = cli_connect(&config->cli.api.target, 0);
    if (client == NULL)
        return EXIT_FAILURE;
    tq_status status = tq_unsubscribe(client, config->durable, config->client_id);
    int exit_code = EXIT_SUCCESS;
    if (status != TQ_OK)
        exit_code = cli_fail(status == TQ_UNKNOWN ? EXIT_UNKNOWN : EXIT_FAILURE, "%s", tq_last_error());
    tq_client_close(client);
    return exit_code;
}

static const struct option_spec unsubscribe_options[] = {
    {COMMAND_FLAG(receive_config, "durable", durable, option_text, "the subscription's name")},
    {COMMAND_FLAG(receive_config, "client-id", client_id, option_text,
                  "the JMS client id that the name belongs to")},
    CLIENT_OPTIONS,
};

const struct command unsubscribe_command = {
    .name = "unsubscribe",
    .arguments = "--durable NAME ",
    .summary = "delete a durable subscription",
    .description =
        "Deletes a durable subscription that has no consumer, with the messages that wait in it.\n",
    .options = {unsubscribe_options, COUNT_OF(unsubscribe_options)},
    .config = &(struct receive_config){},
    .run = run_unsubscribe,
};
