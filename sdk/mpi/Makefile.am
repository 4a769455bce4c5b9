AM_CPPFLAGS = $(DP_CPPFLAGS) -I$(top_srcdir)/sdk $(MPI_CFLAGS)
AM_CFLAGS = $(DP_CFLAGS) -fvisibility=hidden -ftree-vectorize -fno-trapping-math

plugin_LTLIBRARIES = devplug-mpi.la
devplug_mpi_la_LDFLAGS = -module -avoid-version -Wl,-z,defs
devplug_mpi_la_LIBADD = $(MPI_LIBS) -lm
devplug_mpi_la_SOURCES = \
    halves.h job.c job.h messages.c messages.h module.c module.h pipeline.c pipeline.h \
    reduce.c reduce.h round.c round.h

all-local: devplug-mpi.la
	$(AM_V_at)$(MKDIR_P) ../.libs/devplug && ln -sf ../../mpi/.libs/devplug-mpi.so ../.libs/devplug/

install-data-hook:
	rm -f '$(DESTDIR)$(plugindir)/devplug-mpi.la'

uninstall-local:
	rm -f '$(DESTDIR)$(plugindir)/devplug-mpi.so'
