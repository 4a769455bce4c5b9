SUBDIRS = plugins/simt stand-ins

AM_CPPFLAGS = $(DP_CPPFLAGS) -DTEST_PLUGINS='"$(abs_builddir)/.libs"'
AM_CFLAGS = $(DP_CFLAGS)
LDADD = $(DP_LIBRARY) -lm

# -rpath makes libtool build a shared object, though it is never installed.
check_LTLIBRARIES = libdevplug-discrete.la
libdevplug_discrete_la_CPPFLAGS = $(DP_CPPFLAGS) -I$(top_srcdir)/sdk
libdevplug_discrete_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden
libdevplug_discrete_la_LDFLAGS = -module -avoid-version -rpath /nowhere -Wl,-z,defs
libdevplug_discrete_la_LIBADD = $(top_builddir)/sdk/ops/libops.la -lm
libdevplug_discrete_la_SOURCES = \
    plugins/discrete/control.h plugins/discrete/discrete.h plugins/discrete/events.c \
    plugins/discrete/faults.c plugins/discrete/faults.h plugins/discrete/faulty_kernels.c \
    plugins/discrete/faulty_runtime.c plugins/discrete/kernels.c plugins/discrete/memory.c \
    plugins/discrete/plugin.c plugins/discrete/polynomial.c plugins/discrete/queue.c

check_DATA = .libs/discrete.json
.libs/discrete.json: plugins/discrete/discrete.json
	$(AM_V_GEN)$(MKDIR_P) .libs && cp $(srcdir)/plugins/discrete/discrete.json $@

check_PROGRAMS = test-core test-warm
test_core_CFLAGS = $(AM_CFLAGS) $(CRITERION_CFLAGS) $(JANSSON_CFLAGS) -Wno-missing-prototypes
test_core_LDADD = $(LDADD) $(CRITERION_LIBS) $(JANSSON_LIBS)
test_core_SOURCES = \
    core/arguments.c core/copies.c core/devices.c core/fixture.c core/fixture.h core/memory.c \
    core/routes.c core/streams.c core/trace.c core/validate.c
test_core_SOURCES += core/collectives.c core/frameworks.c core/graphs.c core/graph_memory.c \
    core/numbers.c
test_warm_SOURCES = core/warm.c

check_PROGRAMS += test-simt
test_simt_CPPFLAGS = $(DP_CPPFLAGS) -I$(top_srcdir)/sdk/gpu -I$(srcdir)/plugins/simt
test_simt_CFLAGS = $(AM_CFLAGS) $(CRITERION_CFLAGS) -fno-strict-aliasing -Wno-missing-prototypes \
    -Wno-unknown-pragmas
test_simt_LDADD = plugins/simt/libexecutor.la $(CRITERION_LIBS) -lm
test_simt_SOURCES = core/simt.c

dist_check_SCRIPTS = exports.sh headers.sh
TESTS = $(check_PROGRAMS) $(dist_check_SCRIPTS)
AM_TESTS_ENVIRONMENT = \
    export CC='$(CC)' top_srcdir='$(abs_top_srcdir)' top_builddir='$(abs_top_builddir)'; \
    export XDG_DATA_HOME=/nonexistent ASAN_OPTIONS=abort_on_error=1; \
    unset DEVPLUG_DEVICES DEVPLUG_DISABLE DEVPLUG_FALLBACK DEVPLUG_LOG DEVPLUG_PATH;

EXTRA_DIST = bench plugins/broken.c plugins/discrete/discrete.json plugins/metered.c \
    plugins/faulty_collectives.c plugins/vendor.c bridges python requirements.txt

CLEANFILES =
include $(srcdir)/compat/local.mk
include $(srcdir)/fuzz/local.mk
include $(srcdir)/lifetime/local.mk
