/* The library that `import paddle` opens. Paddle fails with it, so it links to nothing that could
 * be missing, and leaves the work to _paddle_devplug_start.py. Unless that fills in the parameters,
 * Paddle goes on without the device. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

void InitPlugin(void *params);

void InitPlugin(void *params)
{
    int (*is_running)(void) = dlsym(RTLD_DEFAULT, "Py_IsInitialized");
    int (*lock)(void) = dlsym(RTLD_DEFAULT, "PyGILState_Ensure");
    void (*unlock)(int) = dlsym(RTLD_DEFAULT, "PyGILState_Release");
    int (*run)(const char *) = dlsym(RTLD_DEFAULT, "PyRun_SimpleString");
    if (!is_running || !lock || !unlock || !run || !is_running()) {
        fputs("paddle-devplug: Paddle has no devplug device outside Python\n", stderr);
        return;
    }
    char code[80];
    snprintf(code, sizeof code, "__import__('_paddle_devplug_start').start(%p)", params);
    const int state = lock();
    run(code); /* It prints any exception. */
    unlock(state);
}
