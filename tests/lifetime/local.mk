libdevplug_discrete_la_SOURCES += plugins/discrete/extensions.c plugins/discrete/gate.c

check_LTLIBRARIES += libsweep.la
libsweep_la_LDFLAGS = -module -avoid-version -rpath /nowhere
libsweep_la_SOURCES = lifetime/heap.c lifetime/heap.h lifetime/sweep.c lifetime/trial.c \
    lifetime/trial.h

# They serve the scripts, and check_PROGRAMS would make them tests.
EXTRA_PROGRAMS = whole-life tiny-model
check_DATA += whole-life$(EXEEXT) tiny-model$(EXEEXT)
CLEANFILES += whole-life$(EXEEXT) tiny-model$(EXEEXT)
whole_life_SOURCES = lifetime/whole_life.c
tiny_model_SOURCES = lifetime/tiny_model.c
tiny_model_CPPFLAGS = $(DP_CPPFLAGS) -I$(top_srcdir)/sdk/support
tiny_model_LDADD = $(top_builddir)/sdk/support/libsupport.la $(JANSSON_LIBS) $(LDADD)
dist_check_SCRIPTS += lifetime/failures.sh lifetime/failures-llm.sh
EXTRA_DIST += lifetime/sweep.sh

# Its manifest has a folder of its own, since it would be every other test's host.
check_LTLIBRARIES += libdevplug-chatty.la
libdevplug_chatty_la_LDFLAGS = -module -avoid-version -rpath /nowhere -Wl,-z,defs
libdevplug_chatty_la_SOURCES = lifetime/chatty_plugin.c
check_DATA += chatty/chatty.json
CLEANFILES += chatty/chatty.json
EXTRA_DIST += lifetime/chatty.json
chatty/chatty.json: lifetime/chatty.json
	$(AM_V_GEN)$(MKDIR_P) chatty && cp $(srcdir)/lifetime/chatty.json $@

check_PROGRAMS += test-lifetime test-at-exit test-threads
test_lifetime_CFLAGS = $(test_core_CFLAGS)
test_lifetime_LDADD = $(test_core_LDADD)
test_lifetime_SOURCES = core/fixture.c lifetime/allocator_model.c lifetime/forks.c \
    lifetime/handles.c lifetime/handles.h lifetime/losses.c lifetime/releases.c \
    lifetime/stalled_use.c
test_at_exit_SOURCES = lifetime/at_exit.c
test_threads_SOURCES = lifetime/threads.c
