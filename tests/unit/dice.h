/* Numbers that a seed decides. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

static uint64_t dice_state;

static inline size_t dice_below(size_t bound)
{
    dice_state = dice_state * 6364136223846793005 + 1442695040888963407;
    return (dice_state >> 33) % bound;
}

/* A number from the environment, such as TANDEMQ_SEED. */
static inline uint64_t dice_setting(const char *name, uint64_t preset)
{
    const char *text = getenv(name);
    return text != NULL ? strtoull(text, NULL, 10) : preset;
}
