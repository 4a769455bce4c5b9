AM_CPPFLAGS = $(DP_CPPFLAGS)
AM_CFLAGS = $(DP_CFLAGS)

noinst_LTLIBRARIES = libconformance.la
libconformance_la_LIBADD = -lm
libconformance_la_SOURCES = case.c case.h report.c report.h
