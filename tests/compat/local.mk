# Other releases' plugins and programs. What takes FROZEN_CPPFLAGS never sees today's headers.
COMPAT_PATHS = -DTEST_PLUGINS='"$(abs_builddir)/.libs"' \
    -DCOMPAT_PLUGINS='"$(abs_builddir)/compat/.libs"'
FROZEN_CPPFLAGS = -I$(srcdir)/compat/frozen $(COMPAT_PATHS)
COMPAT_MODULE = -module -avoid-version -rpath /nowhere -Wl,-z,defs

check_LTLIBRARIES += compat/libfrozen.la compat/librelay.la compat/libworkload.la
compat_libfrozen_la_CPPFLAGS = $(FROZEN_CPPFLAGS)
compat_libfrozen_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden
compat_libfrozen_la_LDFLAGS = $(COMPAT_MODULE)
compat_libfrozen_la_LIBADD = -lm
compat_libfrozen_la_SOURCES = \
    compat/plugin.c compat/plugin.h compat/plugin_extensions.c compat/plugin_kernels.c
compat_librelay_la_LDFLAGS = $(COMPAT_MODULE)
compat_librelay_la_SOURCES = compat/relay.c
compat_libworkload_la_CPPFLAGS = $(FROZEN_CPPFLAGS)
compat_libworkload_la_SOURCES = compat/workload.c compat/workload.h

check_PROGRAMS += test-frozen test-compat
test_frozen_CPPFLAGS = $(FROZEN_CPPFLAGS)
test_frozen_LDADD = compat/libworkload.la $(LDADD)
test_frozen_SOURCES = compat/program.c
test_compat_CPPFLAGS = $(DP_CPPFLAGS) $(COMPAT_PATHS)
test_compat_CFLAGS = $(AM_CFLAGS) $(CRITERION_CFLAGS) -Wno-missing-prototypes
test_compat_LDADD = compat/libworkload.la $(LDADD) $(CRITERION_LIBS)
test_compat_SOURCES = \
    compat/attributes.c compat/descriptors.c compat/optional.c compat/reshape.c compat/reshape.h \
    compat/tables.c

COMPAT_MANIFESTS = \
    compat/.libs/direct/frozen.json compat/.libs/relayed/frozen.json \
    compat/.libs/relayed/discrete.json
check_DATA += $(COMPAT_MANIFESTS)
$(COMPAT_MANIFESTS): $(srcdir)/compat/local.mk
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	case $(@D) in */direct) library=frozen ;; *) library=relay ;; esac && \
	printf '{"format": 1, "name": "%s", "abi": "1.0", "priority": -7, "library": "%s"}\n' \
	    "$$(basename $@ .json)" "../lib$$library.so" >$@

EXTRA_DIST += compat/frozen
