ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = $(DEVPLUG_CFLAGS) -I$(gpudir) $(CUDA_CPPFLAGS) \
    -DCUDA_ARCHITECTURES='"$(CUDA_ARCHITECTURES)"'
AM_CFLAGS = $(DP_CFLAGS)

plugin_DATA = cuda.json
plugin_LTLIBRARIES = libdevplug-cuda.la
libdevplug_cuda_la_SOURCES = blas.c blas.h blas_plan.h blas_search.c device.c device.h driver.c \
    driver.h image.c image.h launch.c launch.h memory.c memory.h module.c module.h plugin.c \
    stream.c stream.h collectives.c collectives.h graph.c graph.h call.h matrix.h search.c search.h
libdevplug_cuda_la_SOURCES += hopper/args.h hopper/estimate.c hopper/estimate.h hopper/kernels.c \
    hopper/kernels.h hopper/plan.c hopper/plan.h hopper/problem.c hopper/problem.h hopper/run.c \
    hopper/tiling.c hopper/tiling.h
GPU_OWN_MODULES = hopper_bands hopper_product
libdevplug_cuda_la_SOURCES += paged/args.h paged/kernels.c paged/kernels.h paged/plan.c \
    paged/plan.h paged/problem.c paged/problem.h
GPU_OWN_MODULES += paged_warpgroups paged_warps
libdevplug_cuda_la_SOURCES += weights/args.h weights/kernels.c weights/kernels.h weights/plan.h \
    weights/plain.c weights/plain.h weights/run.c weights/tiling.c weights/tiling.h
GPU_OWN_MODULES += weights_plain weights_stream weights_tiled
libdevplug_cuda_la_SOURCES += rows/args.h rows/kernels.c rows/kernels.h rows/plan.c rows/plan.h \
    rows/run.c
GPU_OWN_MODULES += rows_backward rows_forward
libdevplug_cuda_la_SOURCES += chain/args.h chain/compiler.c chain/compiler.h chain/functions.c \
    chain/functions.h chain/kernels.c chain/kernels.h chain/source.c chain/source.h
nodist_libdevplug_cuda_la_SOURCES = chain-headers.c
libdevplug_cuda_la_SOURCES += dnn/kernels.h
if CUDNN
libdevplug_cuda_la_SOURCES += dnn/attention.c dnn/attention.h dnn/build.c dnn/build.h dnn/graph.c \
    dnn/graph.h dnn/kernels.c dnn/library.c dnn/library.h dnn/plan.c dnn/plan.h
libdevplug_cuda_la_SOURCES += dnn/attention_graph.c dnn/gathered.c dnn/packing.c dnn/packing_args.h
libdevplug_cuda_la_SOURCES += dnn/attention_plan.c dnn/attention_plan.h dnn/masking.c \
    dnn/masking_args.h
libdevplug_cuda_la_SOURCES += dnn/conv.c dnn/conv.h dnn/conv_graph.c dnn/conv_plan.c dnn/describe.c \
    dnn/describe.h dnn/probe.c dnn/search.c dnn/search.h dnn/staging.c dnn/staging.h \
    dnn/staging_args.h dnn/trial.c dnn/trial.h
GPU_OWN_MODULES += dnn_masking dnn_packing dnn_staging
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

EXTRA_DIST = dnn/masking.cu dnn/packing.cu dnn/staging.cu
dnn_%.image: $(srcdir)/dnn/%.cu $(srcdir)/dnn/%_args.h
	$(AM_V_GEN)$(GPU_COMPILE) -I$(gpudir) -o $@ $<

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
EXTRA_DIST += weights/plain.cu weights/stream.cu weights/tiled.cu $(WEIGHTS_INCLUDES)
weights_%.image: $(srcdir)/weights/%.cu $(gpudir)/dialects/cuda/dialect.h \
    $(addprefix $(srcdir)/,weights/args.h $(WEIGHTS_INCLUDES) $(HOPPER_INCLUDES))
	$(AM_V_GEN)$(GPU_COMPILE) -I$(gpudir) -o $@ $<

EXTRA_DIST += rows/backward.cu rows/forward.cu rows/slices.cuh
rows_%.image: $(srcdir)/rows/%.cu $(gpudir)/dialects/cuda/dialect.h \
    $(addprefix $(srcdir)/,rows/args.h rows/slices.cuh hopper/ptx.cuh) \
    $(addprefix $(GPU_SOURCES)/,args.h kernel.h maths.h piece.h team.h weights.h)
	$(AM_V_GEN)$(HOPPER_COMPILE) -I$(gpudir)/dialects/cuda -o $@ $<

# NVRTC finds a header by the name that an include spells. The chains need nothing of map.h.
CHAIN_INCLUDES = chain/groups.cuh chain/kernel.cuh chain/steps.cuh
CHAIN_FORMULAS = forms.h list.h normal.h real.h
CHAIN_WORDS = args.h kernel.h map_float.h map_words.h maths.h plain.h quick.h
CHAIN_NAMED = stdint.h=$(srcdir)/chain/stdint.cuh \
    chain_args.h=$(srcdir)/chain/args.h kernels/args.h=$(GPU_SOURCES)/args.h \
    dialect.h=$(gpudir)/dialects/cuda/dialect.h \
    $(foreach file,$(CHAIN_INCLUDES),$(notdir $(file))=$(srcdir)/$(file)) \
    $(foreach file,$(CHAIN_WORDS),$(file)=$(GPU_SOURCES)/$(file)) \
    $(foreach name,$(CHAIN_FORMULAS) $(addprefix ../formulas/,$(CHAIN_FORMULAS)), \
        $(name)=$(gpudir)/formulas/$(notdir $(name)))
CHAIN_FILES = $(foreach pair,$(CHAIN_NAMED),$(lastword $(subst =, ,$(pair))))
EXTRA_DIST += chain/embed.sh chain/stdint.cuh $(CHAIN_INCLUDES)
CLEANFILES += chain-headers.c
chain-headers.c: $(srcdir)/chain/embed.sh $(CHAIN_FILES) Makefile
	$(AM_V_GEN)$(SHELL) $(srcdir)/chain/embed.sh map.h= $(CHAIN_NAMED) >$@.tmp && mv $@.tmp $@

check_PROGRAMS = chain-check
chain_check_SOURCES = chain/check.c
chain_check_LDADD = chain/compiler.lo chain/source.lo chain-headers.lo gpu-cache.lo gpu-library.lo
TESTS = chain-check

install-data-hook: gpu-install
uninstall-local: gpu-uninstall
