/* tandemq send */
#include "client/cli/cli.h"
#include "client/cli/messages/lines.h"

#include <errno.h>
#include <inttypes.h>

#define TRANSACTION_KEPT_MAX (1024 * MIB) /* of lines, kept in case they must be sent again */

enum {
    TRANSACTION_ATTEMPTS_MAX = 100,
    RUNS_MAX = 16,
};

struct send_config {
    struct invocation cli;
    tq_message *message;            /* with the properties */
    char property[OPTION_TEXT_MAX]; /* only for the help: start_send has removed the flags */
    char key[OPTION_TEXT_MAX];
    bool non_persistent;
    bool bytes;
    uint64_t priority;
    uint64_t ttl_ms;
    uint64_t delay_ms;
    uint64_t transaction;
};

enum result {
    RESULT_CONFIRMED,
    RESULT_FAILED,
    RESULT_UNKNOWN,
};

/* A line that was not confirmed. Reading stops at the first, so there are no more than were in flight. */
struct failure {
    uint64_t line;
    tq_status status;
};

/* The results of the lines so far, as runs. While sends are in flight, only their callback touches it. */
struct tally {
    struct failure *failures; /* not yet in the runs; groups answer in any order */
    size_t failure_count;
    struct {
        enum result result;
        uint64_t last_line;
    } runs[RUNS_MAX];
    size_t run_count;
    uint64_t line_count;
    struct error cause; /* of the first trouble */
    atomic_bool has_trouble;
};

struct sender {
    const struct send_config *config;
    tq_client *client;
    size_t max_line_size;
    struct lines lines;
    struct tally tally;
};

/* What a send's callback is given. */
struct pending_line {
    struct tally *tally;
    uint64_t line;
};

static void tally_blame(struct tally *tally, const char *cause)
{
    if (!tally->has_trouble)
        TEXT_COPY(tally->cause.text, cause);
    tally->has_trouble = true;
}

static void tally_add(struct tally *tally, tq_status status, uint64_t line_count, const char *cause)
{
    enum result result = status == TQ_OK        ? RESULT_CONFIRMED
                         : status == TQ_UNKNOWN ? RESULT_UNKNOWN
                                                : RESULT_FAILED;
    if (status != TQ_OK)
        tally_blame(tally, cause);
    if (line_count == 0)
        return;
    if (tally->run_count == 0 || tally->runs[tally->run_count - 1].result != result) {
        /* Runs are few, unless one of several groups has failed. Should they run out, claim nothing. */
        result = tally->run_count < RUNS_MAX ? result : RESULT_UNKNOWN;
        tally->run_count += tally->run_count < RUNS_MAX;
        tally->runs[tally->run_count - 1].result = result;
    }
    tally->line_count += line_count;
    tally->runs[tally->run_count - 1].last_line = tally->line_count;
}

static int tally_report(const struct tally *tally)
{
    static const char *const words[] = {"confirmed", "failed", "unknown"};
    char text[RUNS_MAX * 64] = "";
    int exit_code = EXIT_FAILURE;
    if (!tally->has_trouble)
        return EXIT_SUCCESS;
    for (size_t i = 0; i < tally->run_count; i++) {
        uint64_t first = i == 0 ? 1 : tally->runs[i - 1].last_line + 1;
        uint64_t last = tally->runs[i].last_line;
        const char *word = words[tally->runs[i].result];
        size_t used = strlen(text);
        if (first == last)
            snprintf(text + used, sizeof text - used, "line %" PRIu64 " %s, ", first, word);
        else
            snprintf(text + used, sizeof text - used, "lines %" PRIu64 "-%" PRIu64 " %s, ", first, last,
                     word);
        exit_code = tally->runs[i].result == RESULT_UNKNOWN ? EXIT_UNKNOWN : exit_code;
    }
    return cli_fail(exit_code, "%s; %s%s", tally->cause.text, text,
                    tally->run_count > 0 ? "no later line was sent" : "no line was sent");
}

static void on_outcome(void *arg, tq_status status)
{
    struct pending_line *pending_line = arg;
    struct tally *tally = pending_line->tally;
    if (status != TQ_OK) {
        tally_blame(tally, tq_last_error());
        tally->failures =
            cli_need(reallocarray(tally->failures, tally->failure_count + 1, sizeof *tally->failures));
        tally->failures[tally->failure_count++] = (struct failure){pending_line->line, status};
    }
    free(pending_line);
}

static int compare_failures(const void *a, const void *b)
{
    uint64_t first = ((const struct failure *)a)->line;
    uint64_t second = ((const struct failure *)b)->line;
    return (first > second) - (first < second);
}

/* Once that many lines have their outcomes. */
static void tally_sort_out(struct tally *tally, uint64_t line_count)
{
    if (tally->failure_count > 0)
        qsort(tally->failures, tally->failure_count, sizeof *tally->failures, compare_failures);
    for (size_t i = 0; i < tally->failure_count; i++) {
        tally_add(tally, TQ_OK, tally->failures[i].line - 1 - tally->line_count, "");
        tally_add(tally, tally->failures[i].status, 1, "");
    }
    tally_add(tally, TQ_OK, line_count - tally->line_count, "");
    free(tally->failures);
}

enum step {
    STEP_SENT,
    STEP_ENDED,       /* the input has */
    STEP_STOPPED,     /* before the line was taken */
    STEP_LINE_FAILED, /* certainly */
};

/* With a pending line, the send has a callback. */
static enum step send_line(struct sender *sender, struct pending_line *pending_line, struct error *err)
{
    const struct send_config *config = sender->config;
    struct bytes line = {0};
    int rc = ERR_BUSY;
    while (rc == ERR_BUSY) {
        rc = lines_next(&sender->lines, sender->max_line_size, CLI_POLL_MS, &line, err);
        /* Afterwards, since the signal may also have ended the input's writer, in the middle of a line. */
        if (cli_is_stopping() || sender->tally.has_trouble)
            return error_set(err, STEP_STOPPED, "interrupted");
    }
    if (rc != 0)
        return rc == ERR_NOT_FOUND ? STEP_ENDED : rc == ERR_LIMIT ? STEP_LINE_FAILED : STEP_STOPPED;
    bool is_text = !config->bytes && bytes_are_utf8(line);
    if (tq_message_set_body(config->message, line.data, line.size) != TQ_OK ||
        tq_message_set_body_type(config->message, is_text ? TQ_BODY_TEXT : TQ_BODY_BYTES) != TQ_OK ||
        tq_send_async(sender->client, config->cli.arguments[0], config->message,
                      pending_line != NULL ? on_outcome : NULL, pending_line) != TQ_OK)
        return error_set(err, STEP_LINE_FAILED, "%s", tq_last_error());
    return STEP_SENT;
}

static void send_singly(struct sender *sender)
{
    struct error err;
    enum step step = STEP_SENT;
    uint64_t sent = 0;
    while (step == STEP_SENT) {
        struct pending_line *pending_line = cli_need(malloc(sizeof *pending_line));
        *pending_line = (struct pending_line){&sender->tally, sent + 1};
        step = send_line(sender, pending_line, &err);
        sent += step == STEP_SENT;
        if (step != STEP_SENT)
            free(pending_line);
        lines_release(&sender->lines);
    }
    tq_flush(sender->client); /* the callbacks have recorded all that it could tell */
    tally_sort_out(&sender->tally, sent);
    if (step != STEP_ENDED)
        tally_add(&sender->tally, TQ_FAILED, step == STEP_LINE_FAILED, err.text);
}

/* `*line_count` is how many lines the result is about. */
static tq_status try_transaction(struct sender *sender, uint64_t *line_count, struct error *err)
{
    enum step step = STEP_SENT;
    *line_count = 0;
    if (tq_begin(sender->client) != TQ_OK)
        return error_set(err, TQ_FAILED, "%s", tq_last_error());
    while (step == STEP_SENT && *line_count < sender->config->transaction) {
        step = send_line(sender, NULL, err);
        if (step == STEP_SENT && sender->lines.start - sender->lines.kept > TRANSACTION_KEPT_MAX)
            step = error_set(err, STEP_LINE_FAILED, "a transaction is over 1 GiB; lower --transaction");
        *line_count += step == STEP_SENT || step == STEP_LINE_FAILED;
    }
    if (step != STEP_SENT && step != STEP_ENDED) {
        tq_rollback(sender->client);
        return TQ_FAILED;
    }
    tq_status status = tq_commit(sender->client);
    return status == TQ_OK ? TQ_OK : error_set(err, status, "%s", tq_last_error());
}

static void send_in_transactions(struct sender *sender)
{
    struct error err = {""};
    uint64_t line_count = sender->config->transaction;
    while (line_count == sender->config->transaction && !sender->tally.has_trouble) {
        tq_status status = TQ_ROLLED_BACK;
        for (int attempt = 0; status == TQ_ROLLED_BACK && attempt < TRANSACTION_ATTEMPTS_MAX; attempt++) {
            lines_rewind(&sender->lines);
            status = try_transaction(sender, &line_count, &err);
        }
        lines_release(&sender->lines);
        tally_add(&sender->tally, status, line_count, err.text);
    }
}

/* Removes `suffix` from the end of `name`, if it is there. */
static bool cut_suffix(char *name, const char *suffix)
{
    char *colon = strrchr(name, ':');
    if (colon == NULL || strcmp(colon, suffix) != 0)
        return false;
    *colon = '\0';
    return true;
}

/* Takes NAME=VALUE, where the name may end in a type. */
static void set_property(tq_message *message, const char *text)
{
    const char *equals = strchr(text, '=');
    if (equals == NULL)
        cli_refuse("--property: '%s' is not NAME=VALUE", text);
    char *name = cli_need(strndup(text, (size_t)(equals - text)));
    const char *value = equals + 1;
    char *end = NULL;
    struct error err;
    bool flag = false;
    tq_status status;
    errno = 0;
    if (cut_suffix(name, ":int")) {
        int64_t integer = strtoll(value, &end, 10);
        if (errno != 0 || end == value || *end != '\0')
            cli_refuse("--property: '%s' is not a 64-bit integer", value);
        status = tq_message_set_integer(message, name, integer);
    } else if (cut_suffix(name, ":real")) {
        double real = strtod(value, &end);
        if (errno != 0 || end == value || *end != '\0')
            cli_refuse("--property: '%s' is not a number", value);
        status = tq_message_set_real(message, name, real);
    } else if (cut_suffix(name, ":bool")) {
        if (option_switch.parse(NULL, value, &flag, &err) != 0)
            cli_refuse("--property: %s", err.text);
        status = tq_message_set_flag(message, name, flag);
    } else {
        status = tq_message_set_text(message, name, value);
    }
    if (status != TQ_OK)
        cli_refuse("--property: %s", tq_last_error());
    free(name);
}

/* --property may be repeated, which an option table cannot express, so its words are taken out first. */
static int start_send(const struct command *command, int word_count, char **words)
{
    struct send_config *config = command->config;
    int kept = 0;
    tq_message_new(&config->message);
    cli_need(config->message);
    for (int i = 0; i < word_count; i++) {
        if (strcmp(words[i], "--property") == 0 && i + 1 < word_count &&
            !text_begins_with(words[i + 1], "--"))
            set_property(config->message, words[++i]);
        else if (text_begins_with(words[i], "--property="))
            set_property(config->message, strchr(words[i], '=') + 1);
        else
            words[kept++] = words[i];
    }
    int exit_code = cli_run(command, kept, words);
    tq_message_free(config->message);
    return exit_code;
}

static int run_send(void *arg)
{
    const struct send_config *config = arg;
    struct sender sender = {.config = config};
    if (config->property[0] != '\0')
        cli_refuse("write a property as --property NAME=VALUE");
    if (config->key[0] != '\0' && tq_message_set_key(config->message, config->key) != TQ_OK)
        cli_refuse("--key: %s", tq_last_error());
    tq_message_set_persistent(config->message, !config->non_persistent);
    tq_message_set_priority(config->message, (int)config->priority);
    tq_message_set_ttl_ms(config->message, config->ttl_ms);
    tq_message_set_delay_ms(config->message, config->delay_ms);
    sender.client = cli_connect(&config->cli.api.target, 0);
    if (sender.client == NULL)
        return EXIT_FAILURE;
    cli_catch_signals();
    sender.max_line_size = tq_client_max_message_size(sender.client);
    (config->transaction > 0 ? send_in_transactions : send_singly)(&sender);
    free(sender.lines.data);
    tq_client_close(sender.client);
    return tally_report(&sender.tally);
}

static const struct option_spec send_options[] = {
    {COMMAND_FLAG(send_config, "property", property, option_text,
                  "NAME=VALUE for every message, or NAME:int=, NAME:real=, NAME:bool=; repeatable")},
    {COMMAND_FLAG(send_config, "key", key, option_text,
                  "keep the messages in order, in one group and one partition; it sets JMSXGroupID")},
    {COMMAND_FLAG(send_config, "non-persistent", non_persistent, option_switch,
                  "do not wait for disks; a failover may lose the messages")},
    {COMMAND_FLAG(send_config, "bytes", bytes, option_switch,
                  "send every line as bytes; otherwise one that is UTF-8 is text to JMS consumers")},
    {COMMAND_FLAG(send_config, "priority", priority, option_count,
                  "from 0 to 9; higher ones are delivered first"),
     .preset = "4", .most = TQ_PRIORITY_MAX},
    {COMMAND_FLAG(send_config, "delay", delay_ms, option_duration, "deliver each message this much later")},
    {COMMAND_FLAG(send_config, "ttl", ttl_ms, option_duration,
                  "each message expires this long after it is due"),
     .least = 1},
    {COMMAND_FLAG(send_config, "transaction", transaction, option_count,
                  "commit N lines at a time, all or none"),
     .least = 1},
    CLIENT_OPTIONS,
};

const struct command send_command = {
    .name = "send",
    .arguments = "queue:NAME|topic:NAME|stream:NAME ",
    .summary = "send each line of standard input as a message",
    .description =
        "Sends each line of standard input as a message, as it arrives. A failover loses and repeats\n"
        "nothing. Exits 0 once all are confirmed. Otherwise it says which lines are confirmed, failed\n"
        "or unknown, and exits 1, or 3 if any is unknown.\n"
        "A JMS client's reply address, temp-queue:NAME or temp-topic:NAME, is a destination too.\n",
    .options = {send_options, COUNT_OF(send_options), .max_arguments = 1},
    .destination = DESTINATION_REQUIRED,
    .config = &(struct send_config){},
    .run = run_send,
    .run_words = start_send,
};
