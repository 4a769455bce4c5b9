/* How the stand-in on the CPU calls the twin of a user's kernel. */
#ifndef STAND_IN_TWIN_H
#define STAND_IN_TWIN_H

#include <devplug/modules.h>

/* values[i] points at parameter i. */
typedef void twin_function(const dp_block *block, void **values);

#ifdef __cplusplus
#include <utility>

template <typename... types, size_t... index>
void twin_call(void (*kernel)(const dp_block *, types...), const dp_block *block, void **values,
               std::index_sequence<index...>)
{
    kernel(block, *static_cast<types *>(values[index])...);
}

template <typename... types>
void twin_call(void (*kernel)(const dp_block *, types...), const dp_block *block, void **values)
{
    twin_call(kernel, block, values, std::index_sequence_for<types...>());
}

/* Makes the twin from the kernel's form for the cpu plugin. */
#define TWIN(name)                                                                                 \
    extern "C" void twin_##name(const dp_block *block, void **values)                              \
    {                                                                                              \
        twin_call(name, block, values);                                                            \
    }
#endif

#endif
