/* resident.h: how much memory a process has to itself. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* The bytes of its resident pages that no file backs; 0 if they cannot be read. A pid of 0 is this
 * process. */
uint64_t wk_resident_bytes(pid_t pid);
