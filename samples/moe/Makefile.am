bin_PROGRAMS = devplug-moe
devplug_moe_SOURCES = main.c options.c options.h arena.c arena.h problem.c problem.h \
    layer.c layer.h exchange.c exchange.h experts.c experts.h products.c products.h \
    measure.c measure.h report.c report.h save.c save.h
AM_CPPFLAGS = $(DP_CPPFLAGS) -I$(top_srcdir)/sdk/support -I$(srcdir)/../common
AM_CFLAGS = $(DP_CFLAGS) $(JANSSON_CFLAGS)
devplug_moe_LDFLAGS = $(DP_PROGRAM_LDFLAGS)
devplug_moe_LDADD = ../common/libsamples.la $(DP_LIBRARY) $(JANSSON_LIBS) -lm
