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

saxpy.so: saxpy.c saxpy.h $(top_srcdir)/sdk/include/devplug/modules.h
	$(AM_V_CC)$(CC) $(DP_CPPFLAGS) $(CPPFLAGS) $(AM_CFLAGS) $(CFLAGS) $(LDFLAGS) -shared -fPIC \
	    -o $@ $(srcdir)/saxpy.c

saxpy.ptx: saxpy.cu saxpy.h
	$(AM_V_GEN)$(NVCC) $(NVCCFLAGS) -ptx -o $@ $(srcdir)/saxpy.cu

EXTRA_DIST = saxpy.c saxpy.cu
CLEANFILES = $(kernel_DATA)
