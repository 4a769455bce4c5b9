bin_PROGRAMS = devctl
devctl_SOURCES = main.c command.c command.h output.c output.h table.c table.h text.c text.h \
    schema.c schema.h survey.c survey.h list.c info.c ops.c run.c
devctl_CPPFLAGS = $(DP_CPPFLAGS) -I$(top_srcdir)/sdk/support -I$(top_srcdir)/sdk/conformance
devctl_CFLAGS = $(DP_CFLAGS) $(JANSSON_CFLAGS)
devctl_LDFLAGS = $(DP_PROGRAM_LDFLAGS)
devctl_LDADD = ../conformance/libconformance.la ../support/libsupport.la $(DP_LIBRARY) \
    $(JANSSON_LIBS)
