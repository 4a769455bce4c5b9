/* For LD_AUDIT: the dynamic loader finds in its folders no library whose name holds $STAND_IN_HIDE.
 */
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
    return hidden && strstr(name, hidden) && flag != LA_SER_ORIG ? "/nonexistent" : (char *)name;
}
