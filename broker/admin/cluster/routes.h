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
