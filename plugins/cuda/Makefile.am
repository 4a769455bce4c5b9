ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = $(DEVPLUG_CFLAGS) -I$(gpudir) $(CUDA_CPPFLAGS) \
    -DCUDA_ARCHITECTURES='"$(CUDA_ARCHITECTURES)"'
AM_CFLAGS = $(DP_CFLAGS)

plugin_DATA = cuda.json
plugin_LTLIBRARIES = libdevplug-cuda.la
libdevplug_cuda_la_SOURCES = blas.c blas.h device.c device.h driver.c driver.h \
    image.c image.h launch.c launch.h memory.c memory.h module.c module.h plugin.c stream.c stream.h
libdevplug_cuda_la_SOURCES += dnn/kernels.h
if CUDNN
libdevplug_cuda_la_SOURCES += dnn/attention.c dnn/attention.h dnn/build.c dnn/build.h dnn/graph.c \
    dnn/graph.h dnn/kernels.c dnn/library.c dnn/library.h dnn/plan.c dnn/plan.h
libdevplug_cuda_la_SOURCES += dnn/attention_graph.c dnn/gathered.c dnn/packing.c dnn/packing_args.h
libdevplug_cuda_la_SOURCES += dnn/attention_plan.c dnn/attention_plan.h dnn/masking.c \
    dnn/masking_args.h
GPU_OWN_MODULES = dnn_masking dnn_packing
else
libdevplug_cuda_la_SOURCES += dnn/absent.c
endif
libdevplug_cuda_la_LIBADD = $(GPU_OBJECTS) -lm
libdevplug_cuda_la_LDFLAGS = -module -avoid-version -Wl,-z,defs \
    -export-symbols-regex '^dp_plugin_entry$$'
CLEANFILES =

GPU_PLUGIN = libdevplug-cuda.la
-include $(gpudir)/gpu.mk

dialect = $(gpudir)/dialects/cuda
%.image: $(gpudir)/kernels/%.cl $(dialect)/dialect.h nvcc-flags
	$(AM_V_GEN)$(NVCC) -x cu -fatbin -Xfatbin -compress-all -I$(dialect) $(CUDA_GENCODE) \
	    $(DP_NVCCFLAGS) $(NVCCFLAGS) -o $@ $<

EXTRA_DIST = dnn/masking.cu dnn/packing.cu
dnn_%.image: $(srcdir)/dnn/%.cu $(srcdir)/dnn/%_args.h nvcc-flags
	$(AM_V_GEN)$(NVCC) -fatbin -Xfatbin -compress-all $(CUDA_GENCODE) $(DP_NVCCFLAGS) \
	    $(NVCCFLAGS) -o $@ $<

# Images are slow to build, so configure touches this file only when their flags change.
DISTCLEANFILES = nvcc-flags

# The manifest also goes beside the uninstalled library, so that it works from the build tree.
all-local: .libs/cuda.json
.libs/cuda.json: cuda.json
	$(AM_V_GEN)$(MKDIR_P) .libs && cp cuda.json $@

install-data-hook:
	rm -f '$(DESTDIR)$(plugindir)/libdevplug-cuda.la'

uninstall-local:
	rm -f '$(DESTDIR)$(plugindir)/libdevplug-cuda.so'
