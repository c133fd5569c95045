/* Assertions, which stay on in releases, and small macros that every module uses. */
#pragma once

#include <stddef.h>

/* For the program's own mistakes. Bad bytes from a socket or a disk are errors, never assertions. */
#define ASSERT(condition) ((condition) ? (void)0 : check_failed(#condition, __FILE__, __LINE__))

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define PRINTF_LIKE(format_index, first_index) __attribute__((format(printf, format_index, first_index)))
/* For code that is written once over a constant table, and that the compiler spells out for each table. */
#define INLINED static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 64")
#define OUT_OF_LINE __attribute__((noinline))
#define MINIMUM(a, b) ((a) < (b) ? (a) : (b))
#define MAXIMUM(a, b) ((a) > (b) ? (a) : (b))

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

_Noreturn void check_failed(const char *condition, const char *file, int line) __attribute__((cold));
