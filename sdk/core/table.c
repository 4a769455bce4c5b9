#include "table.h"

#include <stdlib.h>

static void link_node(dpi_table *table, dpi_node *node)
{
    dpi_node **bucket = dpi_table_bucket(table, node->key);
    node->next = *bucket;
    *bucket = node;
    table->count++;
}

dpi_node *dpi_table_drain(dpi_table *table)
{
    dpi_node *list = table->only;
    for (size_t i = 0; table->buckets && i < (size_t)1 << table->bits; i++) {
        for (dpi_node *node = table->buckets[i], *next; node; node = next) {
            next = node->next;
            node->next = list;
            list = node;
        }
    }
    free(table->buckets);
    *table = (dpi_table){0};
    return list;
}

static void grow(dpi_table *table)
{
    const unsigned bits = table->buckets ? table->bits + 1 : 6;
    dpi_node **buckets = calloc((size_t)1 << bits, sizeof *buckets);
    if (!buckets)
        return;
    dpi_node *list = dpi_table_drain(table);
    table->buckets = buckets;
    table->bits = bits;
    for (dpi_node *next; list; list = next) {
        next = list->next;
        link_node(table, list);
    }
}

void dpi_table_insert(dpi_table *table, dpi_node *node)
{
    if (table->count >= (size_t)1 << table->bits)
        grow(table);
    link_node(table, node);
}

void dpi_table_remove(dpi_table *table, dpi_node *node)
{
    dpi_node **link = dpi_table_bucket(table, node->key);
    while (*link != node)
        link = &(*link)->next;
    *link = node->next;
    table->count--;
}
