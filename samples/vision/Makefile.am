if BUILD_VISION
bin_PROGRAMS = devplug-classify
noinst_LTLIBRARIES = libreaders.la
endif
devplug_classify_SOURCES = main.c session.h options.c options.h report.c report.h \
    classifier.c classifier.h resnet.c vit.c models.h layers.c layers.h weights.c weights.h
AM_CPPFLAGS = $(DP_CPPFLAGS) -I$(top_srcdir)/sdk/support -I$(srcdir)/../common
# A fused multiply-add would round the resizing's weights otherwise than Pillow does.
AM_CFLAGS = $(DP_CFLAGS) -ffp-contract=off $(JANSSON_CFLAGS) $(IMAGES_CFLAGS)
devplug_classify_LDFLAGS = $(DP_PROGRAM_LDFLAGS)
devplug_classify_LDADD = libreaders.la ../common/libsamples.la $(DP_LIBRARY) $(JANSSON_LIBS) -lm

# What reads other people's files, which tests/fuzz links too.
libreaders_la_SOURCES = config.c config.h processor.c processor.h resize.c resize.h \
    image.c image.h decoders.h decode_jpeg.c decode_png.c orientation.c orientation.h
libreaders_la_LIBADD = $(IMAGES_LIBS)
