/* The allocations that a stand-in has given out, and host memory for those that have no other. */
#ifndef STAND_IN_BLOCKS_H
#define STAND_IN_BLOCKS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct stand_in_block {
    char *start; /* NULL for none */
    uint64_t bytes;
    const void *owner;
    bool pinned;
} stand_in_block;

void stand_in_block_add(stand_in_block block);
/* The one that holds all these bytes, or none if the first is in no block. Bytes that leave their
 * block end the process. */
stand_in_block stand_in_block_find(const void *start, uint64_t bytes);
void stand_in_block_remove(const void *start);

/* Memory that ends at a guard page. NULL if the devices' STAND_IN_MEMORY bytes are spent. */
void *stand_in_map(uint64_t bytes);
void stand_in_unmap(void *start, uint64_t bytes);
uint64_t stand_in_capacity(void);
uint64_t stand_in_available(void);

#endif
