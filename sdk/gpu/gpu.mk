# Builds the shared GPU code into a plugin, with GNU make and libtool. See README.md.
#
# Automake puts all its rules before an included file's, so the plugin names its library in
# GPU_PLUGIN and the dependency on $(GPU_OBJECTS) is added here. A plugin that loads its modules
# from files sets GPU_EMBED = no. One with modules of its own names them in GPU_OWN_MODULES, and has
# a rule for each NAME.image. Images are made again when the command in GPU_COMPILE changes.

GPU_SOURCES = $(gpudir)/kernels
GPU_SHARED_MODULES := $(sort $(basename $(notdir $(wildcard $(gpudir)/kernels/*.cl))))
GPU_MODULES := $(GPU_SHARED_MODULES) $(GPU_OWN_MODULES)
GPU_LDFLAGS = -module -avoid-version -Wl,-z,defs -export-symbols-regex '^dp_plugin_entry$$'
GPU_IMAGES := $(GPU_MODULES:=.image)
GPU_OBJECTS := $(patsubst $(gpudir)/host/%.c,gpu-%.lo,$(wildcard $(gpudir)/host/*.c))
ifeq ($(GPU_EMBED),no)
GPU_OBJECTS := $(filter-out gpu-images.lo,$(GPU_OBJECTS))
else
GPU_OBJECTS += gpu-embed.lo
endif

$(GPU_PLUGIN): $(GPU_OBJECTS)

$(GPU_IMAGES): $(wildcard $(gpudir)/kernels/*.h $(gpudir)/formulas/*.h) gpu-command

gpu-command: Makefile
	@echo '$(GPU_COMPILE)' | cmp -s - $@ || echo '$(GPU_COMPILE)' >$@

gpu-%.lo: $(gpudir)/host/%.c
	$(AM_V_CC)$(LTCOMPILE) -MD -MP -MT $@ -MF $(@:.lo=.d) -c -o $@ $<

gpu-embed.lo: $(gpudir)/host/embed.S $(GPU_IMAGES)
	$(AM_V_CC)$(LTCOMPILE) -DGPU_MODULES='$(GPU_MODULES)' -c -o $@ $<

# The manifest also goes beside the uninstalled library, so that it works from the build tree.
all-am: $(addprefix .libs/,$(plugin_DATA))
$(addprefix .libs/,$(plugin_DATA)): .libs/%: %
	$(AM_V_GEN)$(MKDIR_P) .libs && cp $< $@

# For install-data-hook and uninstall-local: a plugin is installed without its .la file.
.PHONY: gpu-install gpu-uninstall
gpu-install:
	rm -f '$(DESTDIR)$(plugindir)/$(GPU_PLUGIN)'
gpu-uninstall:
	rm -f '$(DESTDIR)$(plugindir)/$(GPU_PLUGIN:.la=.so)'

-include $(wildcard gpu-*.d)

CLEANFILES += *.image gpu-*.d gpu-command
