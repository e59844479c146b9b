/* process.h: settings of the whole process that suit a server. They are the program's to make,
 * never the library's. Each is a wish: where the system refuses, the server works without it. */
#pragma once

#include "base/defs.h"

/* Raises the limit on open files to the hard one. */
void wk_process_allow_files(void);

/* Backs the next megabytes of the heap with huge pages. An engine fills that much with small
 * objects as it starts, and faulting them in page by page takes a seventh of a small server's
 * start. */
void wk_process_prepare_heap(void);

/* In place of that, for a server whose models come and go. Otherwise each of glibc's heaps keeps
 * twice the largest block that was ever freed, which malloc_trim does not release. */
void wk_process_keep_heap_lean(void);

/* The least of the machine's memory, the cgroup's, and ulimit's -v and -d. 0 if it is unknown. */
uint64_t wk_process_memory_limit(void);
