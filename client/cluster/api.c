#include "client/cluster/api.h"

#include "common/clock.h"
#include "common/curl.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#define ANSWER_SIZE_MAX (256 * MIB)

enum {
    RETRY_MS = 100,
    AWAIT_POLL_MS = 10,
    PROGRESS_MS = 1000,
    SILENCE_MAX_S = 60, /* beyond the time-out */
};

struct transfer {
    struct api *api;
    const struct api_request *request;
    CURL *curl;
    FILE *memory; /* writes to `text` */
    char *text;
    size_t size;
    uint64_t received;
    uint64_t shown_ms;
    bool has_shown;
    long status;
    int write_errno; /* of the sink */
};

/* ERR_BUSY: there is none now. */
static int read_master(struct api *api, const struct view *view, struct error *err)
{
    if (view->group_count > 1)
        return view_explain_groups(view, &api->target, err);
    if (!view_is_served(view->groups))
        return error_set(err, ERR_BUSY, "%s; `tandemq status` says why",
                         view->direct ? "no broker that is named is the master" : "there is no master");
    const Cluster__Broker *master = view->groups[0].master;
    api->master =
        address_of(master->host, view->direct ? api->target.http_port : (uint16_t)master->http_port);
    return api->master.port != 0
               ? 0
               : error_set(err, ERR_INVALID, "broker %s has its HTTP port switched off", master->name);
}

static bool is_time_up(const struct target *target, uint64_t started_ms)
{
    return clock_ms() - started_ms >= target->timeout_ms || *target->stopping;
}

bool api_await_view(const struct target *target, struct view *view,
                    bool (*holds)(const struct view *view, const void *arg), const void *arg)
{
    for (uint64_t started_ms = clock_ms();; poll(NULL, 0, AWAIT_POLL_MS)) {
        view_free(view);
        view_take(view, target, VIEW_WAIT_MS, ERROR_IGNORED);
        if (holds(view, arg))
            return true;
        if (is_time_up(target, started_ms))
            return false;
    }
}

/* It outwaits name servers that are slow, rather than absent. */
static int take_view(const struct api *api, struct view *view, uint64_t started_ms, struct error *err)
{
    for (;; view_free(view)) {
        uint64_t asked_ms = clock_ms();
        int rc = view_take(view, &api->target, VIEW_WAIT_MS, err);
        if (rc != ERR_IO || clock_ms() - asked_ms < VIEW_WAIT_MS || is_time_up(&api->target, started_ms))
            return rc;
    }
}

/* Whether it has added any. */
static bool list_groups(const struct view *view, json_t *names)
{
    for (size_t i = 0; names != NULL && !view->direct && view->group_count > 1 && i < view->group_count; i++)
        if (!view->groups[i].is_retired)
            json_array_append_new(names, json_string(view->groups[i].name));
    return json_array_size(names) > 0;
}

/* Without `names`, several groups are an error. */
static int find_master(struct api *api, json_t *names, struct error *err)
{
    uint64_t started_ms = clock_ms();
    while (api->master.port == 0 && json_array_size(names) == 0) {
        struct view view;
        int rc = take_view(api, &view, started_ms, err);
        if (rc == 0 && !list_groups(&view, names))
            rc = read_master(api, &view, err);
        view_free(&view);
        if (rc != 0 && (rc != ERR_BUSY || is_time_up(&api->target, started_ms)))
            return rc;
        if (rc != 0)
            poll(NULL, 0, RETRY_MS);
    }
    return 0;
}

int api_fail(const struct api *api, unsigned status, const char *format, ...)
{
    struct error err;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err.text, sizeof err.text, format, arguments);
    va_end(arguments);
    if (api->is_among_groups && api->target.group[0] != '\0')
        error_prefix(&err, "group %s", api->target.group);
    api->target.on_failure(api->target.arg, status, err.text);
    return API_FAILED;
}

int api_find_groups(struct api *api, json_t *names)
{
    struct error err;
    return find_master(api, names, &err) == 0 ? API_OK : api_fail(api, HTTP_UNAVAILABLE, "%s", err.text);
}

int api_take_view(const struct api *api, struct view *view)
{
    struct error err;
    struct api whole = api_of_group(api, "");
    return take_view(&whole, view, clock_ms(), &err) == 0
               ? API_OK
               : api_fail(&whole, HTTP_UNAVAILABLE, "%s", err.text);
}

struct api api_of_group(const struct api *api, const char *name)
{
    struct api copy = *api;
    TEXT_COPY(copy.target.group, name);
    copy.master.port = 0;
    copy.is_among_groups = true;
    return copy;
}

/* The caller frees it. */
static char *make_url(const struct transfer *transfer)
{
    const struct curl_library *library = curl_library();
    const struct api_request *request = transfer->request;
    char address[ADDRESS_TEXT_MAX];
    char *url = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&url, &size);
    ASSERT(out != NULL);
    fprintf(out, "%s://%s/api/v1/%s", transfer->api->target.tls ? "https" : "http",
            address_format(address, &transfer->api->master), request->route);
    for (size_t i = 0, count = 0; i < API_PARAMETERS_MAX; i++) {
        const char *value = request->parameters[i][1];
        if (value == NULL || value[0] == '\0')
            continue;
        char *escaped = library->easy_escape(transfer->curl, value, 0);
        ASSERT(escaped != NULL);
        fprintf(out, "%c%s=%s", count++ == 0 ? '?' : '&', request->parameters[i][0], escaped);
        library->free(escaped);
    }
    ASSERT(fclose(out) == 0);
    return url;
}

static size_t on_body(const char *data, size_t one, size_t size, void *arg)
{
    struct transfer *transfer = arg;
    (void)one;
    curl_library()->easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &transfer->status);
    transfer->received += size;
    if (transfer->request->sink == NULL || transfer->status != HTTP_OK)
        return transfer->received <= ANSWER_SIZE_MAX ? fwrite(data, 1, size, transfer->memory) : 0;
    size_t written = fwrite(data, 1, size, transfer->request->sink);
    transfer->write_errno = written < size ? errno : 0;
    return written;
}

static int on_progress(void *arg, curl_off_t expected, curl_off_t received, curl_off_t to_send,
                       curl_off_t sent)
{
    struct transfer *transfer = arg;
    const struct api_request *request = transfer->request;
    (void)expected;
    (void)received;
    (void)to_send;
    (void)sent;
    if (request->describe_progress != NULL && clock_ms() - transfer->shown_ms >= PROGRESS_MS &&
        isatty(STDERR_FILENO)) {
        struct error line = {""};
        request->describe_progress(transfer->api, request, transfer->received, &line);
        fprintf(stderr, "\r%s\033[K", line.text);
        transfer->shown_ms = clock_ms();
        transfer->has_shown = true;
    }
    return *transfer->api->target.stopping;
}

static void set_if_any(CURL *curl, CURLoption option, const char *text)
{
    if (text[0] != '\0')
        curl_library()->easy_setopt(curl, option, text);
}

static void configure(struct transfer *transfer, char reason[CURL_ERROR_SIZE])
{
    CURLcode (*set)(CURL *, CURLoption, ...) = curl_library()->easy_setopt;
    const struct target *target = &transfer->api->target;
    const struct api_request *request = transfer->request;
    CURL *curl = transfer->curl;
    char *url = make_url(transfer);
    set(curl, CURLOPT_URL, url);
    free(url);
    set(curl, CURLOPT_CUSTOMREQUEST, request->method);
    set(curl, CURLOPT_PROXY, "");
    set(curl, CURLOPT_NOSIGNAL, 1L);
    set(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)MINIMUM(target->timeout_ms, (uint64_t)INT32_MAX));
    set(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    /* Work on many messages may rightly be silent for long. Any other request has then met a frozen broker.
     */
    if (request->describe_progress == NULL || request->sink != NULL) {
        set(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
        set(curl, CURLOPT_LOW_SPEED_TIME,
            (long)MINIMUM(SILENCE_MAX_S + target->timeout_ms / 1000, (uint64_t)INT32_MAX));
    }
    set(curl, CURLOPT_ERRORBUFFER, reason);
    set(curl, CURLOPT_WRITEFUNCTION, on_body);
    set(curl, CURLOPT_WRITEDATA, transfer);
    set(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    set(curl, CURLOPT_XFERINFODATA, transfer);
    set(curl, CURLOPT_NOPROGRESS, 0L);
    set_if_any(curl, CURLOPT_USERNAME, target->user);
    set_if_any(curl, CURLOPT_PASSWORD, target->password);
    set_if_any(curl, CURLOPT_CAINFO, target->tls_ca);
    set_if_any(curl, CURLOPT_SSLCERT, target->tls_cert);
    set_if_any(curl, CURLOPT_SSLKEY, target->tls_key);
    if (target->tls_ca[0] != '\0') /* that authority alone */
        set(curl, CURLOPT_CAPATH, NULL);
    if (request->body.data != NULL) {
        set(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.size);
        set(curl, CURLOPT_POSTFIELDS, request->body.data);
    }
}

static int perform(struct transfer *transfer, struct error *err)
{
    if (curl_load(err) != 0)
        return error_wrap(err, API_FAILED, "this command needs libcurl");
    const struct curl_library *library = curl_library();
    char reason[CURL_ERROR_SIZE] = "";
    char address[ADDRESS_TEXT_MAX];
    long sent = 0;
    transfer->curl = library->easy_init();
    transfer->memory = open_memstream(&transfer->text, &transfer->size);
    transfer->shown_ms = clock_ms();
    ASSERT(transfer->curl != NULL && transfer->memory != NULL);
    configure(transfer, reason);
    CURLcode code = library->easy_perform(transfer->curl);
    library->easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &transfer->status);
    library->easy_getinfo(transfer->curl, CURLINFO_REQUEST_SIZE, &sent);
    library->easy_cleanup(transfer->curl);
    ASSERT(fclose(transfer->memory) == 0);
    if (transfer->has_shown)
        fputs("\r\033[K", stderr);
    if (code == CURLE_OK)
        return API_OK;
    if (code == CURLE_ABORTED_BY_CALLBACK)
        return error_set(err, API_FAILED, "interrupted");
    if (code == CURLE_PARTIAL_FILE)
        text_copy(reason, sizeof reason,
                  "it has broken off its answer, as it does when its role changes; its log says why");
    if (code == CURLE_WRITE_ERROR && transfer->write_errno != 0)
        return error_set(err, API_FAILED, "cannot write the output: %s", strerror(transfer->write_errno));
    bool is_unknown = sent > 0 && strcmp(transfer->request->method, "GET") != 0;
    return error_set(err, is_unknown ? API_UNKNOWN : API_FAILED, "broker %s: %s%s",
                     address_format(address, &transfer->api->master),
                     reason[0] != '\0' ? reason : library->easy_strerror(code),
                     is_unknown ? "; the request may have taken effect" : "");
}

static int read_answer(const struct transfer *transfer, json_t **answer, struct error *err)
{
    *answer = json_loadb(transfer->text, transfer->size, JSON_ALLOW_NUL, NULL);
    if (transfer->status == HTTP_OK && (*answer != NULL || transfer->request->sink != NULL))
        return API_OK;
    const char *text = json_text_at(*answer, "error", NULL);
    if (text == NULL)
        return error_set(err, API_FAILED, "the answer, with status %ld, is not a TandemQ broker's",
                         transfer->status);
    if (transfer->request->on_refusal != NULL)
        transfer->request->on_refusal(*answer);
    if (transfer->status == HTTP_NOT_FOUND && transfer->request->may_be_absent)
        return error_set(err, API_ABSENT, "%s", text);
    bool is_unknown =
        transfer->status == HTTP_UNAVAILABLE && json_is_true(json_object_get(*answer, "uncertain"));
    return error_set(err, is_unknown ? API_UNKNOWN : API_FAILED, "%s", text);
}

int api_call(struct api *api, const struct api_request *request, json_t **answer)
{
    struct transfer transfer = {api, .request = request};
    struct error err;
    json_t *parsed = NULL;
    int rc = find_master(api, NULL, &err) == 0 ? perform(&transfer, &err) : API_FAILED;
    if (rc == API_OK)
        rc = read_answer(&transfer, &parsed, &err);
    free(transfer.text);
    if (rc == API_OK && answer != NULL)
        *answer = json_incref(parsed);
    json_decref(parsed);
    if (rc == API_ABSENT)
        api->absence = err;
    else if (rc != API_OK && !request->is_quiet)
        api_fail(api, transfer.status > HTTP_OK ? (unsigned)transfer.status : HTTP_UNAVAILABLE, "%s",
                 err.text);
    return rc;
}
