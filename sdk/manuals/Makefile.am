dist_man_MANS = devplug.7 devplug-moe.1
if BUILD_LLM
dist_man_MANS += devplug-llm.1
endif
if BUILD_VISION
dist_man_MANS += devplug-classify.1
endif

# bash looks for a completion under the program's name.
completiondir = $(datadir)/bash-completion/completions
completion_DATA = $(sample_completions)
sample_completions = devplug-classify devplug-llm devplug-moe
EXTRA_DIST = samples.bash
CLEANFILES = $(sample_completions)

$(sample_completions): samples.bash
	$(AM_V_GEN)cp -f $(srcdir)/samples.bash $@

# devctl prints its own pages and completion, which takes a devctl that runs on this machine.
if HAVE_DEVCTL_FOR_BUILD
completion_DATA += printed/devctl

printed/devctl: ../devctl/devctl$(EXEEXT)
	$(AM_V_GEN)rm -rf printed && $(MKDIR_P) printed
	$(AM_V_at)$(DEVCTL_FOR_BUILD) --manual >printed/devctl.1
	$(AM_V_at)for command in $$(sed -n 's/^\.BR devctl\\-\([a-z]*\) .*/\1/p' printed/devctl.1); do \
	    $(DEVCTL_FOR_BUILD) --manual $$command >printed/devctl-$$command.1 || exit; \
	done
	$(AM_V_at)$(DEVCTL_FOR_BUILD) --completion >$@.new && mv $@.new $@

install-data-local: printed/devctl
	$(MKDIR_P) '$(DESTDIR)$(mandir)/man1'
	$(INSTALL_DATA) printed/*.1 '$(DESTDIR)$(mandir)/man1'

uninstall-local:
	rm -f '$(DESTDIR)$(mandir)/man1/devctl.1' '$(DESTDIR)$(mandir)/man1'/devctl-*.1
endif

clean-local:
	rm -rf printed
