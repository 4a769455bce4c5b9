/* A hash table of nodes that live inside their owners. All zero bytes are an empty table. */
#ifndef DP_CORE_TABLE_H
#define DP_CORE_TABLE_H

#include <stddef.h>
#include <stdint.h>

typedef struct dpi_node {
    struct dpi_node *next;
    uint64_t key;
} dpi_node;

typedef struct dpi_table {
    dpi_node **buckets; /* NULL while `only` is the one bucket */
    dpi_node *only;
    unsigned bits;
    size_t count;
} dpi_table;

static inline dpi_node **dpi_table_bucket(dpi_table *table, uint64_t key)
{
    if (!table->buckets)
        return &table->only;
    return &table->buckets[key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - table->bits)];
}

/* The first node with that key at or after `node` in its chain, or NULL. */
static inline dpi_node *dpi_node_match(dpi_node *node, uint64_t key)
{
    while (node && node->key != key)
        node = node->next;
    return node;
}

static inline dpi_node *dpi_table_find(dpi_table *table, uint64_t key)
{
    return dpi_node_match(*dpi_table_bucket(table, key), key);
}

/* Cannot fail: without memory to grow, the chains get longer. Keys may repeat. */
void dpi_table_insert(dpi_table *table, dpi_node *node);
void dpi_table_remove(dpi_table *table, dpi_node *node);

/* Empties the table, and gives what it held as one list. */
dpi_node *dpi_table_drain(dpi_table *table);

#endif
