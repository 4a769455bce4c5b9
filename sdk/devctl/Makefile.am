bin_PROGRAMS = devctl
devctl_SOURCES = main.c command.c command.h output.c output.h table.c table.h text.c text.h \
    schema.c schema.h survey.c survey.h list.c info.c ops.c run.c
devctl_SOURCES += test.c reproduce.c reproduce.h results.c results.h results_junit.c \
    results_summary.c run_check.c run_check.h worker.c worker.h worker_serve.c worker_team.c \
    worker_team.h
devctl_SOURCES += bench.c bench_case.c bench_case.h bench_ceilings.c bench_ceilings.h bench_data.c \
    bench_data.h bench_measure.c bench_measure.h bench_report.c bench_report.h bench_timer.c \
    bench_timer.h
devctl_SOURCES += bench_collectives.c bench_collectives.h job.c job.h test_collectives.c \
    test_collectives.h watch.c watch.h
devctl_CPPFLAGS = $(DP_CPPFLAGS) -I$(top_srcdir)/sdk/support -I$(top_srcdir)/sdk/conformance
devctl_CFLAGS = $(DP_CFLAGS) $(JANSSON_CFLAGS)
devctl_LDFLAGS = $(DP_PROGRAM_LDFLAGS)
devctl_LDADD = ../conformance/libconformance.la ../support/libsupport.la $(DP_LIBRARY) \
    $(JANSSON_LIBS)

devctl_SOURCES += new.c manual.c manual.h completion.c embedded.h
nodist_devctl_SOURCES = embedded.c
embedded = completion.bash template/Makefile.am template/README.md template/configure.ac \
    template/driver.c template/driver.h template/embedding.c template/gitignore \
    template/kernels.h template/m4/devplug.m4 template/manifest.json.in template/plugin.c \
    template/pyproject.toml template/wheel_build.py
EXTRA_DIST = embed.sh $(embedded)
CLEANFILES = embedded.c

embedded.c: embed.sh $(embedded) Makefile
	$(AM_V_GEN)$(SHELL) $(srcdir)/embed.sh $(srcdir) $(embedded) >$@.new && mv $@.new $@
