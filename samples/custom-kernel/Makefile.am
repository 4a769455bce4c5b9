kerneldir = $(libdir)/devplug-custom-kernel

bin_PROGRAMS = devplug-custom-kernel
devplug_custom_kernel_SOURCES = main.c saxpy.h
AM_CPPFLAGS = $(DP_CPPFLAGS) \
    -DMODULE_FOLDER="\"`realpath -m -s --relative-to='$(bindir)' '$(kerneldir)'`\""
AM_CFLAGS = $(DP_CFLAGS)
devplug_custom_kernel_LDFLAGS = $(DP_PROGRAM_LDFLAGS)
devplug_custom_kernel_LDADD = $(DP_LIBRARY)

kernel_DATA = saxpy.so
if BUILD_CUDA
kernel_DATA += saxpy.ptx
endif
if BUILD_HIP
kernel_DATA += saxpy.hsaco
endif
if BUILD_XPU
kernel_DATA += saxpy.spv
endif

saxpy.so: saxpy.c saxpy.h $(top_srcdir)/sdk/include/devplug/modules.h
	$(AM_V_CC)$(CC) $(DP_CPPFLAGS) $(CPPFLAGS) $(AM_CFLAGS) $(CFLAGS) $(LDFLAGS) -shared -fPIC \
	    -o $@ $(srcdir)/saxpy.c

saxpy.ptx: saxpy.cu saxpy.h
	$(AM_V_GEN)$(NVCC) $(NVCCFLAGS) -ptx -o $@ $(srcdir)/saxpy.cu

saxpy.hsaco: saxpy.hip saxpy.h
	$(AM_V_GEN)$(HIP_COMPILE) -o $@ $(srcdir)/saxpy.hip

saxpy.spv: saxpy.cl
	$(AM_V_GEN)$(SPIRV_COMPILE) -o $@.bc $(srcdir)/saxpy.cl && \
	    $(SPIRV_TRANSLATE) -o $@ $@.bc && rm $@.bc

EXTRA_DIST = saxpy.c saxpy.cl saxpy.cu saxpy.hip
CLEANFILES = $(kernel_DATA)
