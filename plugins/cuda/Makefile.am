ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = $(DEVPLUG_CFLAGS) -I$(gpudir) $(CUDA_CPPFLAGS) \
    -DCUDA_ARCHITECTURES='"$(CUDA_ARCHITECTURES)"'
AM_CFLAGS = $(DP_CFLAGS)

plugin_DATA = cuda.json
plugin_LTLIBRARIES = libdevplug-cuda.la
libdevplug_cuda_la_SOURCES = blas.c blas.h blas_plan.h blas_search.c device.c device.h driver.c \
    driver.h image.c image.h launch.c launch.h memory.c memory.h module.c module.h plugin.c \
    stream.c stream.h
libdevplug_cuda_la_SOURCES += hopper/args.h hopper/estimate.c hopper/estimate.h hopper/kernels.c \
    hopper/kernels.h hopper/plan.c hopper/plan.h hopper/problem.c hopper/problem.h hopper/run.c \
    hopper/tiling.c hopper/tiling.h
GPU_OWN_MODULES = hopper_bands hopper_product
libdevplug_cuda_la_SOURCES += paged/args.h paged/kernels.c paged/kernels.h paged/plan.c \
    paged/plan.h paged/problem.c paged/problem.h
GPU_OWN_MODULES += paged_warpgroups paged_warps
libdevplug_cuda_la_SOURCES += weights/args.h weights/kernels.c weights/kernels.h weights/plan.h \
    weights/run.c weights/tiling.c weights/tiling.h
GPU_OWN_MODULES += weights_stream weights_tiled
libdevplug_cuda_la_SOURCES += dnn/kernels.h
if CUDNN
libdevplug_cuda_la_SOURCES += dnn/attention.c dnn/attention.h dnn/build.c dnn/build.h dnn/graph.c \
    dnn/graph.h dnn/kernels.c dnn/library.c dnn/library.h dnn/plan.c dnn/plan.h
libdevplug_cuda_la_SOURCES += dnn/attention_graph.c dnn/gathered.c dnn/packing.c dnn/packing_args.h
libdevplug_cuda_la_SOURCES += dnn/attention_plan.c dnn/attention_plan.h dnn/masking.c \
    dnn/masking_args.h
GPU_OWN_MODULES += dnn_masking dnn_packing
else
libdevplug_cuda_la_SOURCES += dnn/absent.c
endif
libdevplug_cuda_la_LIBADD = $(GPU_OBJECTS) -lm
libdevplug_cuda_la_LDFLAGS = $(GPU_LDFLAGS)
CLEANFILES =

GPU_PLUGIN = libdevplug-cuda.la
GPU_COMPILE = $(NVCC) -x cu -fatbin -Xfatbin -compress-all $(CUDA_GENCODE) $(DP_NVCCFLAGS) \
    $(NVCCFLAGS) -I$(gpudir)/dialects/cuda
-include $(gpudir)/gpu.mk

%.image: $(GPU_SOURCES)/%.cl $(gpudir)/dialects/cuda/dialect.h
	$(AM_V_GEN)$(GPU_COMPILE) -o $@ $<

EXTRA_DIST = dnn/masking.cu dnn/packing.cu
dnn_%.image: $(srcdir)/dnn/%.cu $(srcdir)/dnn/%_args.h
	$(AM_V_GEN)$(GPU_COMPILE) -o $@ $<

HOPPER_COMPILE = $(NVCC) -fatbin -Xfatbin -compress-all -gencode=arch=compute_90a,code=sm_90a \
    $(DP_NVCCFLAGS) $(NVCCFLAGS) -I$(gpudir)
HOPPER_INCLUDES = hopper/ptx.cuh hopper/store.cuh hopper/tile.cuh hopper/wgmma.cuh
EXTRA_DIST += hopper/bands.cu hopper/product.cu $(HOPPER_INCLUDES)
hopper_%.image: $(srcdir)/hopper/%.cu $(addprefix $(srcdir)/,hopper/args.h $(HOPPER_INCLUDES)) \
    $(GPU_SOURCES)/args.h
	$(AM_V_GEN)$(HOPPER_COMPILE) -o $@ $<

PAGED_INCLUDES = paged/cluster.cuh paged/merge.cuh paged/schedule.cuh paged/softmax.cuh \
    paged/stages.cuh paged/task.cuh
PAGED_NEEDS = $(addprefix $(srcdir)/,paged/args.h $(PAGED_INCLUDES) hopper/ptx.cuh) \
    $(gpudir)/dialects/cuda/dialect.h
EXTRA_DIST += paged/warpgroups.cu paged/warps.cu $(PAGED_INCLUDES)
paged_warps.image: $(srcdir)/paged/warps.cu $(PAGED_NEEDS)
	$(AM_V_GEN)$(GPU_COMPILE) -I$(gpudir) -o $@ $(srcdir)/paged/warps.cu
paged_warpgroups.image: $(srcdir)/paged/warpgroups.cu $(srcdir)/hopper/wgmma.cuh \
    $(PAGED_NEEDS)
	$(AM_V_GEN)$(HOPPER_COMPILE) -I$(gpudir)/dialects/cuda -o $@ $(srcdir)/paged/warpgroups.cu

WEIGHTS_INCLUDES = weights/codes.cuh weights/ring.cuh weights/span.cuh
EXTRA_DIST += weights/stream.cu weights/tiled.cu $(WEIGHTS_INCLUDES)
weights_%.image: $(srcdir)/weights/%.cu $(gpudir)/dialects/cuda/dialect.h \
    $(addprefix $(srcdir)/,weights/args.h $(WEIGHTS_INCLUDES) $(HOPPER_INCLUDES))
	$(AM_V_GEN)$(GPU_COMPILE) -I$(gpudir) -o $@ $<

install-data-hook: gpu-install
uninstall-local: gpu-uninstall
