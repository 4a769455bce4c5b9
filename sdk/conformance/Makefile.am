AM_CPPFLAGS = $(DP_CPPFLAGS)
AM_CFLAGS = $(DP_CFLAGS)

noinst_LTLIBRARIES = libconformance.la
libconformance_la_LIBADD = -lm
libconformance_la_SOURCES = \
    case.c case.h data.c data.h execute.c execute.h expected.c expected.h fill.c judge.c \
    random.h report.c report.h runner.c stretch.c stretch.h suite.c suite.h variant.c variant.h

# Flags of its own give the object a name that tests/Makefile cannot also claim.
noinst_PROGRAMS = dp-compare
dp_compare_SOURCES = ../../tests/compare/compare.c
dp_compare_CFLAGS = $(AM_CFLAGS)
dp_compare_LDADD = libconformance.la $(DP_LIBRARY)
dp_compare_LDFLAGS = $(DP_PROGRAM_LDFLAGS)
