/* The loader refuses a driver that lacks any table. These stay empty. */
#include "common/rules.h"

#define EMPTY(prefix, name)                                                                        \
    STAND_IN_API int prefix##Get##name##ProcAddrTable(int version, void *table);                   \
    int prefix##Get##name##ProcAddrTable(int version, void *table)                                 \
    {                                                                                              \
        (void)version, (void)table;                                                                \
        return 0;                                                                                  \
    }

EMPTY(ze, CommandQueue)
EMPTY(ze, DeviceExp)
EMPTY(ze, EventExp)
EMPTY(ze, FabricEdgeExp)
EMPTY(ze, FabricVertexExp)
EMPTY(ze, Fence)
EMPTY(ze, Image)
EMPTY(ze, ImageExp)
EMPTY(ze, KernelExp)
EMPTY(ze, PhysicalMem)
EMPTY(ze, Sampler)
EMPTY(ze, VirtualMem)
EMPTY(zes, Device)
EMPTY(zes, Diagnostics)
EMPTY(zes, Driver)
EMPTY(zes, Engine)
EMPTY(zes, FabricPort)
EMPTY(zes, Fan)
EMPTY(zes, Firmware)
EMPTY(zes, Frequency)
EMPTY(zes, Led)
EMPTY(zes, Memory)
EMPTY(zes, PerformanceFactor)
EMPTY(zes, Power)
EMPTY(zes, Psu)
EMPTY(zes, Ras)
EMPTY(zes, Scheduler)
EMPTY(zes, Standby)
EMPTY(zes, Temperature)
EMPTY(zet, CommandList)
EMPTY(zet, Context)
EMPTY(zet, Debug)
EMPTY(zet, Device)
EMPTY(zet, Kernel)
EMPTY(zet, Metric)
EMPTY(zet, MetricGroup)
EMPTY(zet, MetricGroupExp)
EMPTY(zet, MetricQuery)
EMPTY(zet, MetricQueryPool)
EMPTY(zet, MetricStreamer)
EMPTY(zet, Module)
EMPTY(zet, TracerExp)
