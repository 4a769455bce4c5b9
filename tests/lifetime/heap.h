/* malloc and its kin, replaced: they note who holds each block, and can be made to fail. */
#ifndef LIFETIME_HEAP_H
#define LIFETIME_HEAP_H

#include <stdbool.h>
#include <stddef.h>

/* From now on blocks are noted, and an allocation fails if `fails` says so. It is not asked about
 * those of the object that holds the address `spared`. The dynamic linker's are left alone. */
void heap_watch(bool (*fails)(const void *caller), const void *spared);

/* Ends that. Gives the callers of at most `most` of the blocks that are not freed, and counts all.
 */
size_t heap_finish(const void **out_callers, size_t most);

#endif
