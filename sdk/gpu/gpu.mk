# Builds the shared GPU code into a plugin, with GNU make and libtool. See README.md.
#
# Automake puts all its rules before an included file's, so the plugin names its library in
# GPU_PLUGIN and the dependency on $(GPU_OBJECTS) is added here. A plugin that loads its modules
# from files sets GPU_EMBED = no. One with modules of its own names them in GPU_OWN_MODULES, and has
# a rule for each NAME.image.

GPU_MODULES := $(sort $(basename $(notdir $(wildcard $(gpudir)/kernels/*.cl)))) $(GPU_OWN_MODULES)
GPU_IMAGES := $(GPU_MODULES:=.image)
GPU_OBJECTS := $(patsubst $(gpudir)/host/%.c,gpu-%.lo,$(wildcard $(gpudir)/host/*.c))
ifneq ($(GPU_EMBED),no)
GPU_OBJECTS += gpu-images.lo
endif

$(GPU_PLUGIN): $(GPU_OBJECTS)

$(GPU_IMAGES): $(wildcard $(gpudir)/kernels/*.h $(gpudir)/formulas/*.h)

gpu-%.lo: $(gpudir)/host/%.c
	$(AM_V_CC)$(LTCOMPILE) -MD -MP -MT $@ -MF $(@:.lo=.d) -c -o $@ $<

gpu-images.lo: $(gpudir)/host/images.S $(GPU_IMAGES)
	$(AM_V_CC)$(LTCOMPILE) -DGPU_MODULES='$(GPU_MODULES)' -c -o $@ $<

-include $(wildcard gpu-*.d)

CLEANFILES += $(GPU_IMAGES) gpu-*.d
