/* Calling a C function whose parameters are known only at run time, through libffi. */
#ifndef CPU_MODULES_INTERFACE_H
#define CPU_MODULES_INTERFACE_H

#include <devplug/modules.h>

#include "object.h"

typedef struct cpu_interface cpu_interface;

/* For functions that take a dp_block and then the fields of `signature`. Release it with free. */
dp_status cpu_interface_create(const dp_parameter *signature, cpu_interface **out_interface);

/* values[i] points at parameter i. Any number of threads may call at once. */
void cpu_interface_call(cpu_interface *interface, cpu_code *code, const dp_block *block,
                        void *const *values);

#endif
