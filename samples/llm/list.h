/* Growing arrays of token ids and of bytes. A zeroed struct is empty; the owner frees `items`. */
#ifndef LLM_LIST_H
#define LLM_LIST_H

#include "failure.h"

typedef struct token_list {
    int32_t *items;
    size_t count, capacity;
} token_list;

typedef struct byte_list {
    char *items; /* once there are any, a NUL follows them */
    size_t count, capacity;
} byte_list;

bool tokens_append(token_list *list, const int32_t *tokens, size_t count);
bool tokens_contain(const token_list *list, int32_t token);
uint64_t tokens_hash(const token_list *list);

bool bytes_append(byte_list *list, const char *bytes, size_t count);

#endif
