ACLOCAL_AMFLAGS = -I m4

PLUGINS =
if BUILD_CPU
PLUGINS += plugins/cpu
endif
if BUILD_CUDA
PLUGINS += plugins/cuda
endif
if BUILD_HIP
PLUGINS += plugins/hip
endif
if BUILD_XPU
PLUGINS += plugins/xpu
endif

PROGRAM_DIRS = sdk/support sdk/conformance sdk/devctl sdk/manuals samples/minimal-plugin
PROGRAM_DIRS += samples/custom-kernel samples/common samples/moe samples/vision
SUBDIRS = sdk/ops sdk sdk/gpu $(PROGRAM_DIRS) $(PLUGINS)
if BUILD_MPI
SUBDIRS += sdk/mpi
endif
if BUILD_LLM
SUBDIRS += samples/llm
endif
SUBDIRS += .
if BUILD_TESTS
SUBDIRS += tests
endif
DIST_SUBDIRS = sdk/ops sdk sdk/gpu $(PROGRAM_DIRS) $(PLUGINS) sdk/mpi samples/llm tests

EXTRA_DIST = .ci .clang-format .clang-tidy README.md docs pyproject.toml scripts sdk/bridges \
    tests/installed

# A tarball has every plugin, also those that this machine cannot configure.
dist-hook:
	for plugin in $$(cd $(srcdir) && echo plugins/*); do \
	    test -f "$(distdir)/$$plugin/configure.ac" && continue; \
	    chmod -R u+w "$(distdir)" && \
	    tar -C $(srcdir) -c --exclude=autom4te.cache --exclude='*~' "$$plugin" | \
	        tar -C "$(distdir)" -x || exit; \
	done
	chmod -R u+w "$(distdir)" && find "$(distdir)" -name __pycache__ -prune -exec rm -r {} +

# Links and folders of our own count as left behind too.
override distuninstallcheck_listfiles = find . ! -type d -o -name 'devplug*' ! -name '$(distdir)'

# Other vendors' plugins may still be in one of them.
uninstall-hook:
	for folder in '$(pkgincludedir)' '$(pkgdatadir)' '$(plugindir)' '$(libdir)/cmake/devplug' \
	        '$(libdir)/devplug-custom-kernel'; do \
	    test ! -d "$(DESTDIR)$$folder" || find "$(DESTDIR)$$folder" -type d -empty -delete || exit; \
	done

if BUILD_CPU
installcheck-local:
	CC='$(CC)' $(srcdir)/tests/installed/check.sh '$(prefix)' '$(bindir)' '$(libdir)'
endif

# The uninstalled library finds the uninstalled plugins beside itself, as the installed one does.
all-local:
	$(AM_V_at)$(MKDIR_P) sdk/.libs/devplug && rm -f sdk/.libs/devplug/*.json
	$(AM_V_at)for plugin in $(PLUGINS); do \
	    $(LN_S) "../../../$$plugin/.libs/$${plugin#*/}.json" sdk/.libs/devplug/ || exit; \
	done
