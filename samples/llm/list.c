#include "list.h"

#include <stdlib.h>

/* `items` with room for `count`, or NULL with `items` still valid. */
static void *reserve(void *items, size_t *capacity, size_t count, size_t size)
{
    if (count <= *capacity)
        return items;
    void *grown = reallocarray(items, count, 2 * size);
    if (grown)
        *capacity = 2 * count;
    else
        failure_set("out of host memory");
    return grown;
}

bool tokens_append(token_list *list, const int32_t *tokens, size_t count)
{
    if (count == 0)
        return true;
    int32_t *items = reserve(list->items, &list->capacity, list->count + count, sizeof *items);
    if (!items)
        return false;
    memcpy(items + list->count, tokens, count * sizeof *items);
    list->items = items;
    list->count += count;
    return true;
}

bool tokens_contain(const token_list *list, int32_t token)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i] == token)
            return true;
    return false;
}

/* FNV-1a, a token at a time. */
uint64_t tokens_hash(const token_list *list)
{
    uint64_t hash = 0xcbf29ce484222325U;
    for (size_t i = 0; i < list->count; i++)
        hash = (hash ^ (uint32_t)list->items[i]) * 0x100000001b3U;
    return hash;
}

bool bytes_append(byte_list *list, const char *bytes, size_t count)
{
    char *items = reserve(list->items, &list->capacity, list->count + count + 1, 1);
    if (!items)
        return false;
    memcpy(items + list->count, bytes, count);
    list->items = items;
    list->count += count;
    items[list->count] = '\0';
    return true;
}
