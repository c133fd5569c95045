/* Serving the core's pages from the checkpoint. */
#pragma once

#include "broker/core/checkpoint/checkpoint.h"
#include "broker/store/kv.h"

/* It blocks, and may run on any thread. */
int page_read(struct kv *kv, struct page *page, struct error *err);
