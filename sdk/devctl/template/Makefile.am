ACLOCAL_AMFLAGS = -I m4
AM_CPPFLAGS = -D_GNU_SOURCE $(DEVPLUG_CFLAGS)
AM_CFLAGS = -std=c11 -pthread -fvisibility=hidden -Wall -Wextra
AM_DISTCHECK_CONFIGURE_FLAGS = PKG_CONFIG_PATH='$(PKG_CONFIG_PATH)'
EXTRA_DIST = README.md pyproject.toml wheel_build.py

# A plugin does not link libdevplug.
plugindir = $(libdir)/devplug
plugin_DATA = %NAME%.json
plugin_LTLIBRARIES = libdevplug-%NAME%.la
libdevplug_%SYMBOL%_la_LDFLAGS = -module -avoid-version -shared -Wl,-z,defs
libdevplug_%SYMBOL%_la_LIBADD = -lm
libdevplug_%SYMBOL%_la_SOURCES = \
    driver.c driver.h \
    kernels.h embedding.c \
    plugin.c

# With its manifest beside it, the uninstalled library works with DEVPLUG_PATH=$PWD/.libs.
all-local: .libs/%NAME%.json
.libs/%NAME%.json: %NAME%.json
	$(AM_V_GEN)$(MKDIR_P) .libs && cp %NAME%.json $@

check-local: all
	DEVPLUG_PATH='$(abs_builddir)/.libs' $(DEVCTL) test %NAME% $(TESTFLAGS)
