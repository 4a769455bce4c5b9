gpudir = $(top_srcdir)/sdk/gpu

AM_CPPFLAGS = $(DP_CPPFLAGS) -I$(gpudir) -DSIMT_MODULES='"$(abs_builddir)/modules"'
AM_CFLAGS = $(DP_CFLAGS) -fvisibility=hidden

# -rpath makes libtool build a shared object, though it is never installed.
check_LTLIBRARIES = libdevplug-simt.la
libdevplug_simt_la_SOURCES = block.c block.h context.c context.h dialect.h executor.c executor.h \
    plugin.c thread.h
libdevplug_simt_la_LIBADD = $(GPU_OBJECTS) -lm
libdevplug_simt_la_LDFLAGS = -module -avoid-version -rpath /nowhere -Wl,-z,defs
EXTRA_DIST = modules.mk simt.json
CLEANFILES =

GPU_PLUGIN = libdevplug-simt.la
GPU_EMBED = no
-include $(gpudir)/gpu.mk
-include $(srcdir)/modules.mk

check_DATA = .libs/simt.json
.libs/simt.json: simt.json
	$(AM_V_GEN)$(MKDIR_P) .libs && cp $(srcdir)/simt.json $@

clean-local:
	rm -rf modules
