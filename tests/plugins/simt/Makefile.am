gpudir = $(top_srcdir)/sdk/gpu

AM_CPPFLAGS = $(DP_CPPFLAGS) -I$(gpudir) -DSIMT_MODULES='"$(abs_builddir)/modules"'
AM_CFLAGS = $(DP_CFLAGS) -fvisibility=hidden

check_LTLIBRARIES = libexecutor.la libdevplug-simt.la
libexecutor_la_SOURCES = block.c block.h context.c context.h dialect.h executor.c executor.h thread.h

# -rpath makes libtool build a shared object, though it is never installed.
libdevplug_simt_la_SOURCES = plugin.c
libdevplug_simt_la_LIBADD = libexecutor.la $(GPU_OBJECTS) -lm
libdevplug_simt_la_LDFLAGS = -module -avoid-version -rpath /nowhere -Wl,-z,defs
EXTRA_DIST = modules.mk simt.json words.cl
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
