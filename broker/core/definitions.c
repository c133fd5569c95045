#include "broker/core/definitions.h"

#include "broker/core/access/internal.h"
#include "broker/core/core.h"
#include "broker/core/exchange/internal.h"
#include "broker/model/conventions.h"

/* Every table is in the order of its ids. */
struct step_of_walk {
    struct definition_walk *walk;
    size_t left;
    void (*visit)(void *arg, const struct defined *defined);
    void *arg;
};

struct definition_walk definitions_begin(const struct core *core)
{
    return (struct definition_walk){0, core->base->next_id};
}

static bool is_next(struct step_of_walk *step, uint64_t id)
{
    if (id < step->walk->from || id >= step->walk->to)
        return false;
    step->walk->from = id + 1;
    step->left--;
    return true;
}

static void visit_users(struct core *core, struct step_of_walk *step)
{
    for (const struct account *each = core->accounts->by_id; each != NULL && step->left > 0;
         each = each->by_id.next)
        if (is_next(step, each->id))
            step->visit(step->arg, &(struct defined){.user = &each->user->spec});
}

/* A bridge makes its own subscriptions and markers. Imported without it, the first would only fill. */
static bool is_lasting(const struct queue *queue)
{
    bool is_a_bridges = queue->subscription != NULL
                            ? strcmp(queue->subscription->client_id, BRIDGE_CLIENT_ID) == 0
                            : text_begins_with(queue->name, DRAIN_MARKER_PREFIX);
    return !queue->is_deleted && !queue->settings.is_exclusive && !is_a_bridges;
}

static void visit_subscription(const struct queue *queue, struct step_of_walk *step)
{
    const struct subscription *subscription = queue->subscription;
    struct consumer_spec spec = {
        .destination = queue_destination(queue),
        .selector = subscription->selector_text,
        .subscriber = {subscription->client_id, subscription->name, true, subscription->no_local},
    };
    step->visit(step->arg, &(struct defined){.subscription = &spec});
}

static void visit_queues(struct core *core, Record__Kind kind, struct step_of_walk *step)
{
    for (const struct queue *each = core->queues->by_id; each != NULL && step->left > 0;
         each = each->by_id.next) {
        if (each->kind != kind || !is_lasting(each) || !is_next(step, each->id))
            continue;
        if (each->subscription != NULL)
            visit_subscription(each, step);
        else
            step->visit(step->arg,
                        &(struct defined){.address = queue_destination(each), .queue = each->declared});
    }
}

static void visit_exchanges(struct core *core, struct step_of_walk *step)
{
    for (const struct exchange *each = core->exchanges->by_id; each != NULL && step->left > 0;
         each = each->by_id.next)
        if (is_next(step, each->id))
            step->visit(step->arg, &(struct defined){.address = each->address, .exchange = &each->settings});
}

static void visit_binding(const struct binding *binding, struct step_of_walk *step)
{
    struct condition conditions[CONDITIONS_MAX];
    struct arena arena = {0};
    const Record__Binding *wire =
        arena_unpack(&arena, &record__binding__descriptor, blob_bytes(binding->definition.row));
    ASSERT(wire != NULL && wire->n_conditions <= CONDITIONS_MAX);
    for (size_t i = 0; i < wire->n_conditions; i++)
        conditions[i] = (struct condition){wire->conditions[i]->name, condition_value(wire->conditions[i]),
                                           wire->conditions[i]->ignored};
    struct binding_spec spec = {
        .exchange = binding->source->address,
        .target = binding->next != NULL ? binding->next->address.name : binding->queue->name,
        .leads_to_exchange = binding->next != NULL,
        .key = wire->key,
        .conditions = conditions,
        .condition_count = wire->n_conditions,
        .needs_any = wire->needs_any,
    };
    step->visit(step->arg, &(struct defined){.binding = &spec});
    arena_reset(&arena);
}

static void visit_bindings(struct core *core, struct step_of_walk *step)
{
    for (const struct binding *each = core->exchanges->bindings; each != NULL && step->left > 0;
         each = each->by_id.next)
        if (each->id >= step->walk->from && (each->next != NULL || is_lasting(each->queue)) &&
            is_next(step, each->id))
            visit_binding(each, step);
}

bool definitions_visit(struct core *core, enum definition_kind kind, struct definition_walk *walk,
                       size_t most, void (*visit)(void *arg, const struct defined *defined), void *arg)
{
    struct step_of_walk step = {walk, most, visit, arg};
    if (kind == DEFINED_USER)
        visit_users(core, &step);
    else if (kind == DEFINED_EXCHANGE)
        visit_exchanges(core, &step);
    else if (kind == DEFINED_BINDING)
        visit_bindings(core, &step);
    else if (kind == DEFINED_SUBSCRIPTION)
        visit_queues(core, RECORD__KIND__DURABLE_SUBSCRIPTION, &step);
    else
        visit_queues(core, kind == DEFINED_TOPIC ? RECORD__KIND__TOPIC : RECORD__KIND__PLAIN_QUEUE, &step);
    return step.left == 0;
}
