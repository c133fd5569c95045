/* A password can be passed on to another group, but a certificate cannot. In its place a broker vouches for
 * the certificate's name, with a password made of the time and an HMAC-SHA-256 under the cluster secret. */
#pragma once

#include "broker/admin/call.h"

/* Leaves `password` as it is if there is no secret. */
void voucher_write(char password[SECRET_SIZE_MAX + 1], const struct admin *admin, const char *user);
/* Only while it is fresh, and from a peer that has a certificate itself. */
bool voucher_is_valid(const struct admin *admin, const struct credentials *credentials);
