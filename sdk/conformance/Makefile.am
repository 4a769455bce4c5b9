AM_CPPFLAGS = $(DP_CPPFLAGS)
AM_CFLAGS = $(DP_CFLAGS)

noinst_LTLIBRARIES = libconformance.la
libconformance_la_LIBADD = -lm
libconformance_la_SOURCES = \
    collective_cases.c collective_cases.h collective_runner.c collective_runner.h exchange.c \
    exchange.h exchange_data.c peers.c peers.h \
    case.c case.h data.c data.h execute.c execute.h expected.c expected.h fill.c judge.c \
    runtime.c runtime.h runtime_copies.c runtime_events.c runtime_graphs.c runtime_leaks.c runtime_lifetime.c \
    runtime_memory.c runtime_session.c runtime_session.h runtime_streams.c \
    random.h report.c report.h runner.c stretch.c stretch.h suite.c suite.h variant.c variant.h
