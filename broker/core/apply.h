/* What each journal record does. */
#pragma once

#include "broker/core/base/internal.h"

apply_fn core_apply;
