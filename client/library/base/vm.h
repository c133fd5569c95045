/* Brokers inside this process, by name. Their address is "vm://NAME", without a port. */
#pragma once

#include "common/address.h"

#include <tandemq.h>

#define VM_SCHEME "vm://"

/* Gives a connected, non-blocking descriptor. */
int vm_connect(const struct address *address, int *descriptor, struct error *err);

/* Exported for libtandemq-broker alone. */

/* Takes over a connected, non-blocking stream socket, and returns true; or leaves it. It must not block. */
typedef bool tq_vm_accept(void *arg, int descriptor);
TQ_API tq_status tq_vm_offer(const char *name, tq_vm_accept *accept, void *arg);
/* On return `accept` is not running, and is not called again. */
TQ_API void tq_vm_withdraw(const char *name);
