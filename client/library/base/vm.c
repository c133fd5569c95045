#include "client/library/base/vm.h"

#include "client/library/base/options.h"
#include "common/list.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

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
    LIST_FOR_ITEMS (struct offer, each, &offers, node)
        if (strcmp(each->name, name) == 0)
            return each;
    return NULL;
}

tq_status tq_vm_offer(const char *name, tq_vm_accept *accept, void *arg)
{
    if (options_check_label(name) != TQ_OK)
        return TQ_INVALID;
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
    return is_taken ? status_set(TQ_IN_USE, VM_SCHEME "%s is running already", name) : TQ_OK;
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

int vm_connect(const struct address *address, int *descriptor, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0)
        return error_from_errno(err, "connect");
    pthread_mutex_lock(&lock);
    const struct offer *offer = find(address->host + strlen(VM_SCHEME));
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
