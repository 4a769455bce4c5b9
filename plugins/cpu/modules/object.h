/* A user's shared object, loaded from its bytes. */
#ifndef CPU_MODULES_OBJECT_H
#define CPU_MODULES_OBJECT_H

#include <devplug/plugin.h>

typedef void cpu_code(void);

/* As dp_module_calls describes `load` and `unload`. */
dp_status cpu_object_load(void *context, const void *image, uint64_t bytes, const char *path,
                          void **out_object);
dp_status cpu_object_unload(void *context, void *object);

/* A function that the object itself exports, never one of a library that it uses. */
dp_status cpu_object_find(void *object, const char *name, cpu_code **out_code);

#endif
