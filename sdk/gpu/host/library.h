/* Opens a vendor's library at run time and fills a table of its functions. */
#ifndef GPU_LIBRARY_H
#define GPU_LIBRARY_H

#include <stddef.h>

typedef struct gpu_symbol {
    const char *name;
    size_t offset; /* of its pointer in the table */
} gpu_symbol;

/* Vendors' headers rename functions with macros (cuMemAlloc is cuMemAlloc_v2). These take the name
 * after that, so the symbol that is loaded is the one whose type the compiler saw. */
#define GPU_SYMBOL_FIELD(function) __typeof__ (&(function))(function);
#define GPU_SYMBOL(table_type, function) {GPU_QUOTE(function), offsetof(table_type, function)},
#define GPU_QUOTE(text) GPU_QUOTE_AS_IS(text)
#define GPU_QUOTE_AS_IS(text) #text

typedef struct gpu_library {
    char problem[256]; /* empty if every function was found */
    int is_absent;     /* the problem is that there is no such file */
} gpu_library;

/* Whether `file` loaded with all its symbols. It then stays loaded for the life of the process. */
int gpu_library_open(gpu_library *library, const char *file, const gpu_symbol *symbols,
                     size_t count, void *table);

/* The same for the first of `files`, ended by NULL, that the process has loaded already, or else
 * the first that loads. Returns that file, or NULL. The problem of one that exists is kept. */
const char *gpu_library_open_any(gpu_library *library, const char *const *files,
                                 const gpu_symbol *symbols, size_t count, void *table);

#endif
