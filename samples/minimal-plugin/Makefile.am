AM_CPPFLAGS = $(DP_CPPFLAGS)
AM_CFLAGS = $(DP_CFLAGS) -fvisibility=hidden

# Only the source is installed. -rpath makes libtool build a shared library all the same.
noinst_LTLIBRARIES = libdevplug-minimal.la
libdevplug_minimal_la_SOURCES = minimal.c
libdevplug_minimal_la_LDFLAGS = -module -avoid-version -shared -rpath $(abs_builddir) -Wl,-z,defs

minimaldir = $(pkgdatadir)/samples/minimal-plugin
dist_minimal_DATA = minimal.c minimal.json

# DEVPLUG_PATH can then name .libs.
all-local: .libs/minimal.json
.libs/minimal.json: $(srcdir)/minimal.json
	$(AM_V_GEN)$(MKDIR_P) .libs && cp -f $(srcdir)/minimal.json $@
