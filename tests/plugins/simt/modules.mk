# Compiles each kernel file into modules/VARIANT/NAME.so, where a variant is a lane count, with
# -no-f64 after it under SIMT_NO_F64=1. SIMT_LANES may name several counts.

SIMT_LANES ?= 32
SIMT_VARIANTS := $(addsuffix $(if $(filter 1,$(SIMT_NO_F64)),-no-f64),$(SIMT_LANES))
SIMT_CFLAGS = $(DP_CFLAGS) $(CFLAGS) -O1 -g1 -fPIC -fno-strict-aliasing -fno-math-errno \
    -Wno-missing-prototypes -Wno-unknown-pragmas -Wno-unused-parameter -Wno-sign-compare \
    -Wno-maybe-uninitialized

define simt_variant
check-am: $(GPU_MODULES:%=modules/$1/%.so)

modules/$1/%.so: $(gpudir)/kernels/%.cl
	$$(AM_V_at)$$(MKDIR_P) $$(@D)
	$$(AM_V_CC)$$(CC) $$(SIMT_CFLAGS) -I$(srcdir) -DGPU_LANES=$(1:-no-f64=) \
	    -DGPU_HAS_F64=$(if $(filter %-no-f64,$1),0,1) -MD -MP -MT $$@ -c -o $$(@:.so=.o) -x c $$<
	$$(AM_V_at)$$(CC) $$(CFLAGS) $$(LDFLAGS) -shared -o $$@ $$(@:.so=.o) -lm
endef
$(foreach variant,$(SIMT_VARIANTS),$(eval $(call simt_variant,$(variant))))

-include $(wildcard modules/*/*.d)
