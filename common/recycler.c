#include "common/recycler.h"

_Thread_local struct recycler recycler;

void recycler_reset(size_t bytes)
{
    for (size_t i = 0; i < COUNT_OF(recycler.by_size); i++) {
        for (struct recycled *block; (block = recycler.by_size[i]) != NULL; free(block))
            recycler.by_size[i] = block->next;
    }
#ifdef __SANITIZE_ADDRESS__
    bytes = 0; /* so that a use after recycler_give is found */
#endif
    recycler.room = bytes / RECYCLED_SIZE_STEP;
}
