/* How many cores and how much memory this process may use. */
#include "machine.h"
#include "pool.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Number `position`, from 0, of a file's first line. Infinity unless it is there and positive,
 * which covers both ways to write "no limit": max and -1. */
static double read_limit(const char *folder, const char *name, int position)
{
    char path[PATH_MAX + 64], line[128];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return INFINITY;
    char *cursor = fgets(line, sizeof line, file);
    fclose(file);
    long long number = 0;
    for (int index = 0; cursor && index <= position; index++)
        number = strtoll(cursor, &cursor, 10);
    return number > 0 ? (double)number : INFINITY;
}

static double cores_of_group(const char *folder)
{
    double quota = read_limit(folder, "cpu.max", 0);
    if (isfinite(quota))
        return quota / read_limit(folder, "cpu.max", 1);
    quota = read_limit(folder, "cpu.cfs_quota_us", 0);
    return isfinite(quota) ? quota / read_limit(folder, "cpu.cfs_period_us", 0) : INFINITY;
}

static double memory_of_group(const char *folder)
{
    return fmin(read_limit(folder, "memory.max", 0),
                read_limit(folder, "memory.limit_in_bytes", 0));
}

/* The tightest limit of the process's control groups, of either version, and their ancestors. A
 * container may see only the end of that chain, mounted as the root. */
static double tightest_limit(double (*limit_of)(const char *folder))
{
    static const char root[] = "/sys/fs/cgroup";
    double limit = INFINITY;
    char line[PATH_MAX / 2], folder[PATH_MAX];
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (!groups)
        return limit;
    while (fgets(line, sizeof line, groups)) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        const char *group = strsep(&rest, "\n");
        if (!group)
            continue;
        snprintf(folder, sizeof folder, "%s/%s%s", root, controllers, group);
        for (; strlen(folder) >= strlen(root); *strrchr(folder, '/') = '\0')
            limit = fmin(limit, limit_of(folder));
    }
    fclose(groups);
    return limit;
}

static int usable_cores(void)
{
    cpu_set_t allowed;
    const double cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                             ? CPU_COUNT(&allowed)
                             : (double)sysconf(_SC_NPROCESSORS_ONLN);
    /* Rounded down: a group that overdraws its quota is stopped for the rest of the period. */
    return (int)fmax(1, fmin(fmin(cores, tightest_limit(cores_of_group)), CPU_MAX_THREADS));
}

dp_status cpu_choose_threads(int *out_threads)
{
    const char *wanted = secure_getenv("DEVPLUG_CPU_THREADS");
    if (!wanted || !*wanted) {
        *out_threads = usable_cores();
        return DP_OK;
    }
    char *end;
    const long threads = strtol(wanted, &end, 10);
    if (*end || threads < 1 || threads > CPU_MAX_THREADS)
        return dp_fail(DP_ERROR_INVALID_ARGUMENT,
                       "DEVPLUG_CPU_THREADS is \"%s\"; use a number from 1 to %d", wanted,
                       CPU_MAX_THREADS);
    *out_threads = (int)threads;
    return DP_OK;
}

uint64_t cpu_memory_total(void)
{
    const double installed = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    return (uint64_t)fmin(installed, tightest_limit(memory_of_group));
}

uint64_t cpu_memory_available(void)
{
    static const char key[] = "MemAvailable:";
    uint64_t available = (uint64_t)sysconf(_SC_AVPHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    FILE *file = fopen("/proc/meminfo", "re");
    if (file) {
        char line[128];
        while (fgets(line, sizeof line, file))
            if (strncmp(line, key, strlen(key)) == 0)
                available = strtoull(line + strlen(key), NULL, 10) * 1024;
        fclose(file);
    }
    const uint64_t total = cpu_memory_total();
    return available < total ? available : total;
}
