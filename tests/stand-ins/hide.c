/* For LD_AUDIT: the dynamic loader finds no library whose name holds $STAND_IN_HIDE. */
#include <link.h>
#include <stdlib.h>
#include <string.h>

unsigned int la_version(unsigned int version)
{
    return version;
}

char *la_objsearch(const char *name, uintptr_t *cookie, unsigned int flag)
{
    (void)cookie;
    const char *hidden = getenv("STAND_IN_HIDE");
    const int is_file = flag != LA_SER_ORIG || strchr(name, '/');
    return is_file && hidden && strstr(name, hidden) ? "/nonexistent/library" : (char *)name;
}
