# Nothing here is installed. -rpath makes libtool build a shared object all the same.
gpudir = $(top_srcdir)/sdk/gpu

AM_CPPFLAGS = $(DP_CPPFLAGS) -I$(top_srcdir) -I$(gpudir) $(HIP_CPPFLAGS) $(CUDA_CPPFLAGS)
AM_CFLAGS = $(DP_CFLAGS) -fvisibility=hidden
driver_flags = -rpath /nowhere -Wl,-z,defs -Wl,-z,nodelete

# A stand-in reads images with the plugins' own code.
borrowed = gpu-binary.lo gpu-library.lo
gpu-%.lo: $(gpudir)/host/%.c
	$(AM_V_CC)$(LTCOMPILE) -MD -MP -MT $@ -MF $(@:.lo=.d) -c -o $@ $<
hip-%.lo: $(top_srcdir)/plugins/hip/%.c
	$(AM_V_CC)$(LTCOMPILE) -MD -MP -MT $@ -MF $(@:.lo=.d) -c -o $@ $<
xpu-%.lo: $(top_srcdir)/plugins/xpu/%.c
	$(AM_V_CC)$(LTCOMPILE) -MD -MP -MT $@ -MF $(@:.lo=.d) -c -o $@ $<
-include $(wildcard *.d)
CLEANFILES = *.d
EXTRA_DIST = README.md cgroups.c hide.c hip/saxpy_twin.c

check_LTLIBRARIES = libcommon.la
libcommon_la_SOURCES = common/blocks.c common/blocks.h common/queue.c common/queue.h \
    common/rules.c common/rules.h
libcommon_la_LIBADD = $(borrowed)

if BUILD_HIP
check_LTLIBRARIES += libfront.la libcpu.la
libfront_la_SOURCES = hip/backend.h hip/front.c hip/front.h hip/graphs.c hip/memory.c \
    hip/modules.c hip/streams.c
libfront_la_LIBADD = libcommon.la hip-image.lo hip-metadata.lo
libcpu_la_SOURCES = hip/cpu.c hip/cpu_kernels.c hip/twin.h
libcpu_la_LIBADD = libfront.la ../plugins/simt/libexecutor.la

check_LTLIBRARIES += rocm5/libamdhip64.la rocm6/libamdhip64.la rocm7/libamdhip64.la
rocm5_libamdhip64_la_SOURCES = hip/version.c
rocm5_libamdhip64_la_CPPFLAGS = $(AM_CPPFLAGS) -DROCM=5
rocm5_libamdhip64_la_LDFLAGS = $(driver_flags) -version-info 5
rocm5_libamdhip64_la_LIBADD = libcpu.la
rocm6_libamdhip64_la_SOURCES = hip/version.c
rocm6_libamdhip64_la_CPPFLAGS = $(AM_CPPFLAGS) -DROCM=6
rocm6_libamdhip64_la_LDFLAGS = $(driver_flags) -version-info 6
rocm6_libamdhip64_la_LIBADD = libcpu.la
rocm7_libamdhip64_la_SOURCES = hip/version.c
rocm7_libamdhip64_la_CPPFLAGS = $(AM_CPPFLAGS) -DROCM=7
rocm7_libamdhip64_la_LDFLAGS = $(driver_flags) -version-info 7
rocm7_libamdhip64_la_LIBADD = libcpu.la

check_LTLIBRARIES += rocm7/librccl.la
rocm7_librccl_la_SOURCES = rccl/calls.c rccl/comm.c rccl/comm.h rccl/fold.c rccl/links.c
rocm7_librccl_la_LDFLAGS = $(driver_flags) -version-info 1
rocm7_librccl_la_LIBADD = libcommon.la rocm7/libamdhip64.la -lm

# The sample's image, with its twins beside it.
sample = $(top_builddir)/samples/custom-kernel
check_DATA = saxpy.hsaco saxpy.hsaco.so
saxpy.hsaco: $(sample)/saxpy.hsaco
	$(AM_V_GEN)cp $< $@
saxpy.hsaco.so: hip/saxpy_twin.c $(top_srcdir)/samples/custom-kernel/saxpy.c
	$(AM_V_CC)$(CC) $(AM_CPPFLAGS) $(DP_CFLAGS) $(CFLAGS) $(LDFLAGS) -shared -fPIC -o $@ $^
CLEANFILES += $(check_DATA)

if BUILD_CUDA
check_LTLIBRARIES += on-cuda/libamdhip64.la
on_cuda_libamdhip64_la_SOURCES = hip/cuda.c hip/version.c
on_cuda_libamdhip64_la_CPPFLAGS = $(AM_CPPFLAGS) -DROCM=7
on_cuda_libamdhip64_la_LDFLAGS = $(driver_flags) -version-info 7
on_cuda_libamdhip64_la_LIBADD = libfront.la
check_DATA += saxpy.hsaco.ptx
saxpy.hsaco.ptx: $(sample)/saxpy.ptx
	$(AM_V_GEN)cp $< $@
endif
endif

if BUILD_XPU
if HAVE_OPENCL
check_LTLIBRARIES += libze_stand_in.la
libze_stand_in_la_SOURCES = xpu/devices.c xpu/driver.c xpu/driver.h xpu/empty_tables.c \
    xpu/events.c xpu/kernels.c xpu/lists.c xpu/memory.c xpu/modules.c xpu/modules.h
libze_stand_in_la_LDFLAGS = $(driver_flags) -avoid-version
libze_stand_in_la_LIBADD = libcommon.la xpu-spirv.lo $(OPENCL_LIBS)
endif
endif
