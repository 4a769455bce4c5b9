AM_CPPFLAGS = $(DP_CPPFLAGS) $(JANSSON_CFLAGS) -DDP_SYSCONFDIR='"$(sysconfdir)"'
AM_CFLAGS = $(DP_CFLAGS) -fvisibility=hidden -fno-semantic-interposition

pkginclude_HEADERS = \
    include/devplug/devplug.h include/devplug/modules.h include/devplug/numeric.h \
    include/devplug/collectives.h include/devplug/graph.h include/devplug/philox.h \
    include/devplug/op_def.h include/devplug/op_ids.h include/devplug/ops.h \
    include/devplug/plugin.h include/devplug/types.h
pkgconfig_DATA = devplug.pc
cmakedir = $(libdir)/cmake/devplug
cmake_DATA = devplug-config.cmake devplug-config-version.cmake

noinst_LTLIBRARIES = libcore.la
libcore_la_LIBADD = ops/libops.la $(JANSSON_LIBS)
libcore_la_SOURCES = \
    core/allocator.c core/allocator.h core/arguments.c core/arguments.h core/builtins.h \
    core/call.c core/call.h core/copy.c core/deferred.c core/device.c core/device.h \
    core/device_name.c core/error.c core/error.h core/event.c core/faults.c core/faults.h \
    core/host_route.c core/launch.c core/layer.c core/layer.h core/loader.c core/loader.h \
    core/log.c core/manifest.c core/manifest.h core/marker.c core/marker.h core/module.c \
    core/module.h core/overlap.c core/pack.c core/pinned.c core/pinned.h core/plan.c core/plan.h \
    core/plugin_list.c core/pool.c core/pool.h core/probe.c core/probe.h core/properties.c \
    core/properties.h core/reference_plugin.c core/registry.c core/registry.h core/route.c \
    core/route.h core/scratch.c core/scratch.h core/search.c core/search.h core/segments.c \
    core/services.c core/signature.c core/signature.h core/staging.c core/stream.c core/stream.h \
    core/summary.c core/summary.h core/table.c core/table.h core/thread.h core/util.h \
    core/vendor_ops.c \
    core/recorder.h core/fallback.c core/fallback.h core/numbering.c core/extensions.c \
    core/hand_over.c core/promise.h core/library.c core/library.h core/setting.c core/setting.h

# Plugins keep pointers into the library, so it is never unloaded either.
lib_LTLIBRARIES = libdevplug.la
libdevplug_la_SOURCES = \
    layers/layers.c layers/layers.h layers/misuse.c layers/order.c layers/order.h layers/regions.c \
    layers/regions.h layers/trace.c layers/trace_file.c layers/trace_file.h layers/validate.c \
    layers/validate.h
libdevplug_la_SOURCES += \
    graph/buffers.c graph/buffers.h \
    graph/capture.c graph/describe.c graph/driver.c graph/finish.c graph/fuse.c graph/graph.h \
    graph/group.c graph/group.h graph/holdings.c graph/holdings.h graph/node.c graph/node.h \
    graph/patterns.h graph/place.c graph/replay.c graph/vector.h
libdevplug_la_SOURCES += \
    collectives/calls.c collectives/comm.c collectives/comm.h collectives/job.c \
    collectives/native.c collectives/queue.c collectives/queue.h collectives/transport.c \
    collectives/transport.h
libdevplug_la_LIBADD = libcore.la
libdevplug_la_LDFLAGS = -version-info 1:0:0 -Wl,-z,defs -Wl,-z,nodelete \
    -Wl,--version-script=$(srcdir)/libdevplug.map
EXTRA_libdevplug_la_DEPENDENCIES = libdevplug.map
EXTRA_DIST = libdevplug.map $(CLEANFILES:=.in)

# It has its own copy of the core, so it runs wherever the library finds it.
probeexecdir = $(plugindir)
probeexec_PROGRAMS = devplug-probe
devplug_probe_SOURCES = core/probe_main.c
devplug_probe_LDADD = libcore.la

all-local: devplug-probe$(EXEEXT)
	$(AM_V_at)$(MKDIR_P) .libs/devplug && ln -sf ../../devplug-probe .libs/devplug/

# Their folders are relative to the file itself, so an installed tree can be moved.
CLEANFILES = $(pkgconfig_DATA) $(cmake_DATA)
home = $(if $(filter %.pc,$@),$(pkgconfigdir),$(cmakedir))
$(CLEANFILES): %: %.in Makefile
	$(AM_V_GEN)path() { realpath -m -s --relative-to="$${2:-$(prefix)/}" "$$1/"; } && \
	sed -e "s|[@]prefix@|$$(path '$(prefix)' '$(home)')|" \
	    -e "s|[@]bindir@|$$(path '$(bindir)')|" -e "s|[@]libdir@|$$(path '$(libdir)')|" \
	    -e "s|[@]includedir@|$$(path '$(includedir)')|" -e "s|[@]datadir@|$$(path '$(datadir)')|" \
	    -e 's|[@]PACKAGE_VERSION@|$(PACKAGE_VERSION)|' $< >$@
