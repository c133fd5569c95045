/* RocketMQ's subscriptions, by tag or in SQL92, as the core's selectors. */
#pragma once

#include "broker/selector/selector.h"

#define FILTER_ALL "TRUE"

/* `type` may be empty, which means tags. The caller frees the text. ERR_SYNTAX: the type is unknown, or the
 * expression is not text. */
int filter_translate(char **text, struct bytes type, struct bytes expression, struct error *err);
/* FILTER_ALL gives NULL. */
int filter_compile(struct selector **selector, const char *text, struct error *err);
