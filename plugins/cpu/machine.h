/* What the processor and the operating system give this process. */
#ifndef CPU_MACHINE_H
#define CPU_MACHINE_H

#include <devplug/plugin.h>

#include <stdbool.h>

/* Each includes those before it. */
typedef enum { CPU_ISA_GENERIC, CPU_ISA_AVX2, CPU_ISA_AVX512, CPU_ISA_AMX } cpu_isa;

enum { CPU_NAME_BYTES = 80 };

/* The one that DEVPLUG_CPU_ISA names, else the best that works here. */
dp_status cpu_choose_isa(cpu_isa *out_isa, bool *out_forced);
const char *cpu_isa_name(cpu_isa isa);
bool cpu_has_avx512_bf16(void);
void cpu_processor_name(char name[CPU_NAME_BYTES]);

/* DEVPLUG_CPU_THREADS, else what affinity and the control group's quota allow. */
dp_status cpu_choose_threads(int *out_threads);
/* The machine's memory, or the control group's limit if that is less. */
uint64_t cpu_memory_total(void);
uint64_t cpu_memory_available(void);

#endif
