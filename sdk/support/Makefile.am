noinst_LTLIBRARIES = libsupport.la
libsupport_la_SOURCES = failure.c failure.h input_file.c input_file.h output_file.c output_file.h \
    printable.h safetensors.c safetensors.h
libsupport_la_CPPFLAGS = $(DP_CPPFLAGS)
libsupport_la_CFLAGS = $(DP_CFLAGS) $(JANSSON_CFLAGS)
libsupport_la_LIBADD = $(JANSSON_LIBS)
