#include "client/library/base/vm.h"

#include "client/library/base/status.h"
#include "common/list.h"
#include "common/text.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define SCHEME "vm://"

struct offer {
    struct list node;
    tq_vm_accept *accept;
    void *arg;
    char name[LABEL_MAX + 1];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list offers = {&offers, &offers};

static struct offer *find(const char *name)
{
    LIST_FOR_EACH (node, &offers)
        if (strcmp(CONTAINER_OF(node, struct offer, node)->name, name) == 0)
            return CONTAINER_OF(node, struct offer, node);
    return NULL;
}

static int check_name(const char *name, struct error *err)
{
    return text_is_label(name)
               ? 0
               : error_set(err, ERR_INVALID, "'%s' is not a name of 1 to %d letters, digits and ._-:", name,
                           LABEL_MAX);
}

tq_status tq_vm_offer(const char *name, tq_vm_accept *accept, void *arg)
{
    struct error err;
    if (check_name(name, &err) != 0)
        return status_set(TQ_INVALID, "%s", err.text);
    struct offer *offer = calloc(1, sizeof *offer);
    if (offer == NULL)
        return status_no_memory();
    *offer = (struct offer){.accept = accept, .arg = arg};
    TEXT_COPY(offer->name, name);
    pthread_mutex_lock(&lock);
    bool is_taken = find(name) != NULL;
    if (is_taken)
        free(offer);
    else
        list_append(&offers, &offer->node);
    pthread_mutex_unlock(&lock);
    return is_taken ? status_set(TQ_IN_USE, SCHEME "%s is running already", name) : TQ_OK;
}

void tq_vm_withdraw(const char *name)
{
    pthread_mutex_lock(&lock);
    struct offer *offer = find(name);
    if (offer != NULL)
        list_remove(&offer->node);
    pthread_mutex_unlock(&lock);
    free(offer);
}

bool vm_is_address(const char *text)
{
    return strncmp(text, SCHEME, strlen(SCHEME)) == 0;
}

int vm_parse(struct address *address, const char *text, struct error *err)
{
    *address = address_of(text, 0);
    return check_name(text + strlen(SCHEME), err);
}

int vm_connect(const struct address *address, int *descriptor, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0)
        return error_from_errno(err, "connect");
    pthread_mutex_lock(&lock);
    const struct offer *offer = find(address->host + strlen(SCHEME));
    bool is_accepted = offer != NULL && offer->accept(offer->arg, ends[1]);
    pthread_mutex_unlock(&lock);
    if (is_accepted) {
        *descriptor = ends[0];
        return 0;
    }
    close(ends[0]);
    close(ends[1]);
    return error_set(err, ERR_IO, "no broker of this name takes connections in this process");
}
