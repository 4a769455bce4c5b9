/* A pretend driver, shaped like a real one: replace it with yours. It knows nothing of devplug.
 * Any thread may call any function. Those that return an int give 0 or an errno value. */
#ifndef DRIVER_H
#define DRIVER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { DRIVER_ALIGNMENT = 256 };

typedef struct driver_device driver_device;
typedef struct driver_queue driver_queue;
typedef struct driver_event driver_event;

int driver_device_count(void);
int driver_open(int index, driver_device **out_device);
void driver_close(driver_device *device);
int64_t driver_memory_bytes(const driver_device *device);

int driver_alloc(driver_device *device, uint64_t bytes, void **out_memory);
void driver_free(driver_device *device, void *memory);

/* A queue runs its work in order, some time after the call that submitted it. */
int driver_queue_create(driver_device *device, driver_queue **out_queue);
void driver_queue_destroy(driver_queue *queue);
void driver_queue_finish(driver_queue *queue);
int driver_copy(driver_queue *queue, void *target, const void *source, uint64_t bytes);
int driver_call_host(driver_queue *queue, void (*function)(void *), void *user);
/* The kernel gets a copy of the `bytes` bytes at `arguments`. */
int driver_launch(driver_queue *queue, void (*kernel)(const void *arguments), const void *arguments,
                  size_t bytes);

/* An event stands for the point in a queue at which it was last recorded. */
int driver_event_create(driver_device *device, driver_event **out_event);
void driver_event_destroy(driver_event *event);
int driver_event_record(driver_event *event, driver_queue *queue);
bool driver_event_done(driver_event *event);
void driver_event_finish(driver_event *event);
/* The device's clock when the event was reached. */
double driver_event_seconds(driver_event *event);
int driver_queue_wait(driver_queue *queue, driver_event *event);

#endif
