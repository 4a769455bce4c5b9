/* Which instruction set to run. */
#include "machine.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>

static const char *const names[] = {"generic", "avx2", "avx512", "amx"};

#if defined(__x86_64__) && !defined(CPU_WITHOUT_AVX)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { REQUEST_STATE_PERMISSION = 0x1023, TILE_DATA_STATE = 18 };
enum { AMX_BF16_BIT = 1 << 22, AMX_TILE_BIT = 1 << 24 };

static bool has_avx2(void)
{
    unsigned eax, ebx, ecx, edx;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}

static bool has_avx512(void)
{
    return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

bool cpu_has_avx512_bf16(void)
{
    return has_avx512() && __builtin_cpu_supports("avx512bf16");
}

/* Linux lets a process use the tiles only after it has asked. */
static bool has_amx(void)
{
    unsigned eax, ebx, ecx, edx;
    return cpu_has_avx512_bf16() && __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) &&
           (edx & AMX_BF16_BIT) && (edx & AMX_TILE_BIT) &&
           syscall(SYS_arch_prctl, REQUEST_STATE_PERMISSION, TILE_DATA_STATE) == 0;
}

static cpu_isa best_isa(cpu_isa limit)
{
    if (limit >= CPU_ISA_AMX && has_amx())
        return CPU_ISA_AMX;
    if (limit >= CPU_ISA_AVX512 && has_avx512())
        return CPU_ISA_AVX512;
    return limit >= CPU_ISA_AVX2 && has_avx2() ? CPU_ISA_AVX2 : CPU_ISA_GENERIC;
}

static void read_brand(char name[CPU_NAME_BYTES])
{
    unsigned words[13] = {0};
    for (size_t part = 0; part < 3; part++) {
        unsigned *word = &words[4 * part];
        __get_cpuid(0x80000002 + part, word, word + 1, word + 2, word + 3);
    }
    const char *brand = (const char *)words;
    brand += strspn(brand, " ");
    int length = (int)strlen(brand);
    while (length > 0 && brand[length - 1] == ' ')
        length--;
    snprintf(name, CPU_NAME_BYTES, "%.*s", length, brand);
}
#else
bool cpu_has_avx512_bf16(void)
{
    return false;
}

static cpu_isa best_isa(cpu_isa limit)
{
    (void)limit;
    return CPU_ISA_GENERIC;
}

static void read_brand(char name[CPU_NAME_BYTES])
{
    name[0] = '\0';
}
#endif

const char *cpu_isa_name(cpu_isa isa)
{
    return names[isa];
}

dp_status cpu_choose_isa(cpu_isa *out_isa, bool *out_forced)
{
    const char *wanted = secure_getenv("DEVPLUG_CPU_ISA");
    *out_forced = wanted && *wanted;
    if (!*out_forced) {
        *out_isa = best_isa(CPU_ISA_AMX);
        return DP_OK;
    }
    for (cpu_isa isa = CPU_ISA_GENERIC; isa <= CPU_ISA_AMX; isa++) {
        if (strcmp(wanted, names[isa]) != 0)
            continue;
        *out_isa = best_isa(isa);
        if (*out_isa == isa)
            return DP_OK;
        return dp_fail(DP_ERROR_UNSUPPORTED,
                       "DEVPLUG_CPU_ISA is %s, which this build, this processor or its "
                       "operating system lacks; the best here is %s",
                       wanted, names[*out_isa]);
    }
    return dp_fail(DP_ERROR_INVALID_ARGUMENT,
                   "DEVPLUG_CPU_ISA is \"%s\"; use generic, avx2, avx512 or amx", wanted);
}

void cpu_processor_name(char name[CPU_NAME_BYTES])
{
    struct utsname system;
    read_brand(name);
    if (!name[0])
        snprintf(name, CPU_NAME_BYTES, "%s processor",
                 uname(&system) == 0 ? system.machine : "host");
}
