/* Exporting and importing the document of definitions, in steps that leave the loop its turns. */
#include "broker/admin/document.h"
#include "broker/admin/fields.h"
#include "broker/admin/streams.h"
#include "broker/core/stream/stream.h"
#include "common/log.h"
#include "common/memory.h"

#include <stdio.h>

struct export
{
    unsigned kind;
    struct definition_walk start;
    struct definition_walk walk;
    size_t count;    /* of this kind */
    json_t *streams; /* the names of those that it began with */
    struct buffer text;
};

static void add_text(struct export *export, const char *text)
{
    buffer_append(&export->text, text, strlen(text));
}

static int add_dumped(const char *data, size_t size, void *text)
{
    buffer_append(text, data, size);
    return 0;
}

/* One a line, which suits version control. */
static void add_item(struct export *export, json_t *item)
{
    add_text(export, export->count++ > 0 ? ",\n    " : "\n    ");
    ASSERT(json_dump_callback(item, add_dumped, &export->text, 0) == 0);
    json_decref(item);
}

static void add_defined(void *arg, const struct defined *defined)
{
    struct export *export = arg;
    add_item(export, document_describe((enum definition_kind) export->kind, defined));
}

static void note_stream(void *names, struct stream *stream)
{
    json_array_append_new(names, json_string_nocheck(stream_inspect(stream).name));
}

/* Returns whether there may be more. */
static bool add_some(struct export *export, struct core *core)
{
    if (export->kind != SECTION_STREAMS)
        return definitions_visit(core, (enum definition_kind) export->kind, &export->walk, DOCUMENT_STEP,
                                 add_defined, export);
    for (size_t i = 0; i < DOCUMENT_STEP && export->walk.from < json_array_size(export->streams); i++) {
        const struct stream *stream = stream_find(
            core->streams, json_string_value(json_array_get(export->streams, export->walk.from++)));
        if (stream != NULL)
            add_item(export, json_of_stream_definition(stream));
    }
    return export->walk.from < json_array_size(export->streams);
}

static void begin_section(struct export *export)
{
    add_text(export, ",\n  \"");
    add_text(export, document_sections[export->kind]);
    add_text(export, "\": [");
    export->walk = export->start;
    export->count = 0;
}

static void answer_export(struct call *call)
{
    struct export *export = call->work;
    if (!session_is_committed(&call->session))
        return;
    struct buffer text = export->text;
    export->text = (struct buffer){0};
    call_answer_with(call, HTTP_OK, "application/json", buffer_bytes(&text));
    buffer_release(&text);
}

static void step_export(struct call *call)
{
    struct export *export = call->work;
    if (add_some(export, call->core))
        return;
    add_text(export, export->count > 0 ? "\n  ]" : "]");
    if (++export->kind < SECTIONS) {
        begin_section(export);
        return;
    }
    add_text(export, "\n}\n");
    session_await_commit(&call->session);
    call_go_on(call, answer_export);
}

static void release_export(struct call *call)
{
    struct export *export = call->work;
    call->admin->exporter = NULL;
    buffer_release(&export->text);
    json_decref(export->streams);
    free(export);
}

void serve_export(struct call *call)
{
    if (call->admin->exporter != NULL) {
        call_go_on(call, serve_export);
        return;
    }
    call->admin->exporter = call;
    struct export *export = NEW(struct export);
    char head[64];
    snprintf(head, sizeof head, "{\n  \"" DOCUMENT_VERSION_KEY "\": %d", DOCUMENT_VERSION);
    export->start = definitions_begin(call->core);
    export->streams = json_array();
    streams_visit(call->core->streams, note_stream, export->streams);
    add_text(export, head);
    begin_section(export);
    call->work = export;
    call->release = release_export;
    call_go_on(call, step_export);
}

/* A large document takes long to parse, and to free, so a worker does both. */
struct import {
    struct job job;
    struct blob *text;
    json_t *document;
    struct error err;
    struct unsupported unsupported;
    bool is_parsed;
    struct job cleanup;
    struct import_pass pass;
    unsigned kind;
    size_t index;
};

static void parse(void *arg)
{
    struct import *import = arg;
    import->document = json_parse(blob_bytes(import->text), &import->err);
    if (json_is_object(import->document) && json_object_get(import->document, DOCUMENT_VERSION_KEY) == NULL)
        import->unsupported = unsupported_find(import->document);
}

static void note_parsed(void *arg)
{
    ((struct import *)arg)->is_parsed = true;
}

static void free_contents(void *arg)
{
    struct import *import = arg;
    json_decref(import->pass.planned);
    json_decref(import->unsupported.names);
    json_decref(import->document);
    blob_unref(import->text);
}

static void release_import(struct call *call)
{
    struct import *import = call->work;
    import->cleanup = (struct job){.run = free_contents, .done = free, .arg = import};
    worker_submit(call->admin->parser, &import->cleanup);
}

/* SECTIONS if it has no such list. RabbitMQ's users have hashes of another kind. */
static unsigned kind_named(const struct import *import, const char *key)
{
    unsigned kind = 0;
    while (kind < SECTIONS && strcmp(document_sections[kind], key) != 0)
        kind++;
    return import->pass.is_own || kind != DEFINED_USER ? kind : SECTIONS;
}

static json_t *list_of(const struct import *import, unsigned kind)
{
    const char *key = document_sections[kind];
    return kind_named(import, key) == kind ? json_object_get(import->document, key) : NULL;
}

static int check_outline(struct import *import, struct error *err)
{
    json_t *document = import->document;
    const json_t *version = json_object_get(document, DOCUMENT_VERSION_KEY);
    import->pass.is_own = version != NULL;
    if (version != NULL && json_integer_value(version) != DOCUMENT_VERSION)
        return error_set(err, ERR_INVALID, "this release reads version %d of the document", DOCUMENT_VERSION);
    if (version == NULL && json_object_get(document, "rabbit_version") == NULL &&
        json_object_get(document, "rabbitmq_version") == NULL)
        return error_set(err, ERR_INVALID,
                         "it is no document of definitions: it lacks \"" DOCUMENT_VERSION_KEY "\": %d",
                         DOCUMENT_VERSION);
    for (void *at = json_object_iter(document); at != NULL; at = json_object_iter_next(document, at)) {
        const char *key = json_object_iter_key(at);
        bool is_section = kind_named(import, key) < SECTIONS;
        if (is_section ? !json_is_array(json_object_iter_value(at))
                       : version != NULL && json_object_iter_value(at) != version)
            return error_set(err, ERR_INVALID,
                             is_section ? "'%.100s' must be a list" : "the key '%.100s' is unknown", key);
    }
    return 0;
}

static void answer_import(struct call *call)
{
    const struct import *import = call->work;
    json_t *counts = json_object();
    json_t *skipped = json_array();
    for (unsigned kind = 0; kind < SECTIONS; kind++)
        json_object_set_new(counts, document_sections[kind],
                            json_of_count(json_array_size(list_of(import, kind))));
    for (void *at = json_object_iter(import->document); at != NULL;
         at = json_object_iter_next(import->document, at))
        if (kind_named(import, json_object_iter_key(at)) == SECTIONS &&
            json_array_size(json_object_iter_value(at)) > 0)
            json_array_append_new(skipped, json_string(json_object_iter_key(at)));
    log_info("%s has imported definitions", call_actor(call));
    call_answer(call, HTTP_OK, json_pack("{so so}", "imported", counts, "skipped", skipped));
}

static int take_next(struct import *import, struct error *err)
{
    json_t *item = json_array_get(list_of(import, import->kind), import->index++);
    int rc = item != NULL ? document_take(&import->pass, import->kind, item, err) : 0;
    if (rc != 0)
        return error_wrap(err, rc, "%s: item %zu of %s (%.100s)",
                          import->pass.only_checks ? "nothing is imported"
                                                   : "the import has stopped part-way",
                          import->index, document_sections[import->kind],
                          json_text_at(item, "name", json_text_at(item, "source", "")));
    if (item == NULL) {
        import->index = 0;
        import->kind++;
    }
    if (import->kind == SECTIONS && import->pass.only_checks) {
        import->kind = 0;
        import->pass.only_checks = false;
    }
    return 0;
}

static void step_import(struct call *call)
{
    struct import *import = call->work;
    struct error err;
    int rc = 0;
    if (call_must_wait(call))
        return;
    for (size_t i = 0; rc == 0 && i < DOCUMENT_STEP && import->kind < SECTIONS; i++)
        rc = take_next(import, &err);
    host_dismiss_outdated(call->admin->host);
    if (rc != 0)
        call_refuse(call, rc, &err);
    else if (import->kind == SECTIONS)
        answer_import(call);
}

static void choose_vhost(struct import *import, const char *given)
{
    struct import_pass *pass = &import->pass;
    pass->is_vhost_given = given != NULL && given[0] != '\0';
    pass->vhost = pass->is_vhost_given ? given
                  : pass->is_own       ? "/"
                                       : json_text_at(import->document, "original_vhost_name", NULL);
}

static void refuse_unsupported(struct call *call)
{
    struct import *import = call->work;
    json_t *names = import->unsupported.names;
    struct error err;
    error_format(
        &err,
        "nothing is imported: it cannot carry %zu of the settings that decide where messages go or "
        "whether they survive; the manual's page on migration says how to replace them. The first is %.250s",
        import->unsupported.count, json_string_value(json_array_get(names, 0)));
    import->unsupported.names = NULL;
    call_answer(call, HTTP_BAD_REQUEST,
                json_pack("{so so}", "error", json_of_text(err.text), "unsupported", names));
}

static void await_document(struct call *call)
{
    struct import *import = call->work;
    if (!import->is_parsed)
        return;
    if (import->document == NULL || check_outline(import, &import->err) != 0) {
        call_refuse(call, ERR_INVALID, &import->err);
    } else if (import->unsupported.count > 0) {
        refuse_unsupported(call);
    } else {
        choose_vhost(import, http_parameter(call->request, "vhost"));
        call_go_on(call, step_import);
    }
}

void serve_import(struct call *call)
{
    struct import *import = NEW(struct import);
    import->job = (struct job){.run = parse, .done = note_parsed, .arg = import};
    if (call->admin->parser == NULL)
        call->admin->parser = worker_new(call->admin->host->loop, "parser");
    import->text = blob_copy(call->body);
    import->pass = (struct import_pass){call->admin, call->core, json_object(), .only_checks = true};
    call->work = import;
    call->release = release_import;
    worker_submit(call->admin->parser, &import->job);
    call_go_on(call, await_document);
}
