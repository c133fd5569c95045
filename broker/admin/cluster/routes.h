/* The routes that need more of the cluster than this broker, and an operator's orders to this broker. */
#pragma once

#include "broker/admin/call.h"

void serve_cluster(struct call *call);
void serve_cluster_create(struct call *call);
void serve_cluster_begin_drain(struct call *call);
void serve_cluster_end_drain(struct call *call);
void serve_cluster_retire(struct call *call);
void serve_admit(struct call *call);
void serve_adopt(struct call *call);
void serve_force_master(struct call *call);
void serve_raise_format(struct call *call);

/* A password can be passed on to another group, but a certificate cannot. In its place a broker vouches for
 * the certificate's name, with a password made of the time and an HMAC-SHA-256 under the cluster secret.
 * There must be a secret. */
void voucher_write(char password[SECRET_SIZE_MAX + 1], const struct admin *admin, const char *user);
/* Only while it is fresh, and from a peer that has a certificate itself. */
bool voucher_is_valid(const struct admin *admin, const struct credentials *credentials);
