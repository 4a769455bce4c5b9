ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = $(DEVPLUG_CFLAGS) -I$(gpudir) $(HIP_CPPFLAGS) \
    -DHIP_ARCHITECTURES='"$(HIP_ARCHITECTURES)"'
AM_CFLAGS = $(DP_CFLAGS)

plugin_DATA = hip.json
plugin_LTLIBRARIES = libdevplug-hip.la
libdevplug_hip_la_SOURCES = device.c device.h driver.c driver.h event.c event.h image.c image.h \
    launch.c launch.h memory.c memory.h metadata.c metadata.h module.c module.h plugin.c stream.c \
    stream.h collectives.c collectives.h graph.c graph.h
libdevplug_hip_la_LIBADD = $(GPU_OBJECTS) -lm
libdevplug_hip_la_LDFLAGS = $(GPU_LDFLAGS)
CLEANFILES =

GPU_PLUGIN = libdevplug-hip.la
GPU_COMPILE = $(HIP_COMPILE) $(DP_WARNINGS) -Wno-pass-failed -I$(gpudir)/dialects/hip
-include $(gpudir)/gpu.mk

%.image: $(GPU_SOURCES)/%.cl $(gpudir)/dialects/hip/dialect.h
	$(AM_V_GEN)$(GPU_COMPILE) -o $@ $<

install-data-hook: gpu-install
uninstall-local: gpu-uninstall
