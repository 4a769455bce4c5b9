/* The numbered devices, and the parts of the table that Paddle calls them through.
 *
 * Paddle drops the cause of a failure that is returned to it, so the table's functions throw.
 * Those that release something run in destructors, and only report. */
#ifndef PADDLE_DEVPLUG_DEVICE_H
#define PADDLE_DEVPLUG_DEVICE_H

#include "runtime.h"

namespace paddle_devplug
{

/* Settles which devices there are, and opens none. */
void number_devices();

/* Opened at its first use, and kept for the life of the process. */
dp_device *device_at(int index);
bool is_open(int index);

dp_value property(int index, const char *name);

/* The stream that Paddle's operators are now queued on. */
dp_stream *current_stream(int index);

/* Orders later work on `stream` after what is queued on `earlier`. */
void follow(dp_stream *stream, dp_stream *earlier);

/* Waits for all of Paddle's streams on the device, and leaves their errors on them. */
void drain_streams(int index);

/* Whether Paddle has shut down, or this is a fork of a process that had used a device. There is
 * nothing to release then. */
bool devices_are_gone();

/* Writes a failure to stderr. */
void report(dp_status status);

inline dp_stream *unwrap(C_Stream stream)
{
    return reinterpret_cast<dp_stream *>(stream);
}

void add_device_functions(C_DeviceInterface &table);
void add_stream_functions(C_DeviceInterface &table);
void add_memory_functions(C_DeviceInterface &table);
void add_copy_functions(C_DeviceInterface &table);

/* Gives Paddle the registered kernels, and `host` routes for the rest. */
void add_kernels();

/* Describes devplug's own operators to Paddle, as custom operators. */
void add_operators();

} // namespace paddle_devplug

#endif
