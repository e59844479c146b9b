/* guard.h: reads a mapped file that may be cut short meanwhile, or whose disk may fail. Either
 * raises SIGBUS, which would end the process. Thread: any. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Calls read(argument), and abandons it at a fault within the memory. Returns whether it ran to its
 * end. It must hold nothing that would need to be freed or unlocked. */
bool wk_ctr_guard(const void *memory, size_t size, void (*read)(void *), void *argument);
