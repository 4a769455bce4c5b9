noinst_LTLIBRARIES = libsamples.la
libsamples_la_SOURCES = checkpoint.c checkpoint.h fields.c fields.h program.c program.h \
    settings.c settings.h team.c team.h extent.h tensors.h
AM_CPPFLAGS = $(DP_CPPFLAGS) -I$(top_srcdir)/sdk/support
AM_CFLAGS = $(DP_CFLAGS) $(JANSSON_CFLAGS)
libsamples_la_LIBADD = $(top_builddir)/sdk/support/libsupport.la -lm
