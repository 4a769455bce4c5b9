ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = $(DEVPLUG_CFLAGS) -I$(gpudir)
AM_CFLAGS = $(DP_CFLAGS)

plugin_DATA = xpu.json
plugin_LTLIBRARIES = libdevplug-xpu.la
libdevplug_xpu_la_SOURCES = callbacks.c callbacks.h compile.c compile.h device.c device.h driver.c \
    driver.h event.c event.h facts.c facts.h launch.c launch.h memory.c memory.h module.c module.h \
    plugin.c signals.c signals.h spirv.c spirv.h stream.c stream.h
libdevplug_xpu_la_LIBADD = $(GPU_OBJECTS) -lm
libdevplug_xpu_la_LDFLAGS = $(GPU_LDFLAGS)
CLEANFILES =

GPU_PLUGIN = libdevplug-xpu.la
GPU_COMPILE = $(SPIRV_COMPILE) $(DP_WARNINGS) -I$(gpudir)/dialects/opencl
GPU_OWN_MODULES = $(GPU_SHARED_MODULES:=_no_f64)
-include $(gpudir)/gpu.mk

dialect = $(gpudir)/dialects/opencl/dialect.h
to_spirv = -o $@.bc $< && $(SPIRV_TRANSLATE) -o $@ $@.bc && rm $@.bc
%.image: $(GPU_SOURCES)/%.cl $(dialect)
	$(AM_V_GEN)$(GPU_COMPILE) $(to_spirv)
%_no_f64.image: $(GPU_SOURCES)/%.cl $(dialect)
	$(AM_V_GEN)$(GPU_COMPILE) -DGPU_HAS_F64=0 -Xclang -cl-ext=-cl_khr_fp64 $(to_spirv)

install-data-hook: gpu-install
uninstall-local: gpu-uninstall
