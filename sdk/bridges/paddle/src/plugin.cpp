/* What the Python package calls. */
#include "device.h"

using namespace paddle_devplug;

/* Does the work of InitPlugin. Returns NULL, or why it failed; Paddle then has no such device. */
extern "C" const char *paddle_devplug_start(CustomRuntimeParams *params)
{
    static std::string failure;
    if (params->size != sizeof *params || params->interface->size != sizeof *params->interface)
        return "it was built for another release of Paddle";
    try {
        number_devices();
        add_kernels();
    } catch (const std::exception &error) {
        failure = error.what();
        return failure.c_str();
    }
    add_device_functions(*params->interface);
    add_stream_functions(*params->interface);
    add_memory_functions(*params->interface);
    add_copy_functions(*params->interface);
    params->version = {PADDLE_CUSTOM_RUNTIME_MAJOR_VERSION, PADDLE_CUSTOM_RUNTIME_MINOR_VERSION,
                       PADDLE_CUSTOM_RUNTIME_PATCH_VERSION};
    params->device_type = const_cast<char *>(DEVICE_TYPE);
    params->sub_device_type = const_cast<char *>("");
    return nullptr;
}

/* Not done at the start: Paddle would count them among the operators of the next extension that a
 * user loads. */
extern "C" void paddle_devplug_add_operators()
{
    add_operators();
}
