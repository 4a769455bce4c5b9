bin_PROGRAMS = devplug-llm
devplug_llm_SOURCES = main.c session.h report.c report.h options.c options.h prompt.c prompt.h \
    transcript.c transcript.h request.h generate.c generate.h schedule.c schedule.h \
    speculate.c speculate.h sampler.c sampler.h perplexity.c perplexity.h pass.c pass.h \
    replay.c replay.h mailbox.c mailbox.h model.c model.h rope.c rope.h \
    weights.c weights.h loader.c loader.h upload.c upload.h \
    share.c share.h parallel.c parallel.h
AM_CPPFLAGS = $(DP_CPPFLAGS) -I$(top_srcdir)/sdk/support -I$(srcdir)/../common
AM_CFLAGS = $(DP_CFLAGS) $(JANSSON_CFLAGS) $(PCRE2_CFLAGS)
devplug_llm_LDFLAGS = $(DP_PROGRAM_LDFLAGS)
devplug_llm_LDADD = libreaders.la ../common/libsamples.la $(DP_LIBRARY) $(JANSSON_LIBS) -lm

# What reads other people's files, which tests/fuzz links too.
noinst_LTLIBRARIES = libreaders.la
libreaders_la_SOURCES = config.c config.h tokenizer.c tokenizer.h splitter.c splitter.h \
    bpe.c bpe.h utf8.c utf8.h list.c list.h
libreaders_la_LIBADD = $(PCRE2_LIBS)
