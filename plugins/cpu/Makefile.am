ACLOCAL_AMFLAGS = -I m4
AM_CPPFLAGS = -I$(srcdir) $(DEVPLUG_CFLAGS)
AM_CPPFLAGS += -I$(gpudir)
# Following variables through the inlined loops, for a debugger, would be a quarter of the build.
AM_CFLAGS = $(DP_CFLAGS) -fopenmp-simd -fno-var-tracking

plugin_DATA = cpu.json
plugin_LTLIBRARIES = libdevplug-cpu.la

libdevplug_cpu_la_LDFLAGS = -module -avoid-version -shared -Wl,-z,defs
libdevplug_cpu_la_LIBADD = $(noinst_LTLIBRARIES)
libdevplug_cpu_la_SOURCES = \
	blocks.c blocks.h device.c device.h isa.c machine.h move.c move.h pool.c pool.h \
	resources.c rows.c rows.h views.c views.h \
	kernels/index.c kernels/kernels.h kernels/speculate.c \
	matmul/onednn.c matmul/onednn.h matmul/plan.c matmul/plan.h modules/module.h
libdevplug_cpu_la_SOURCES += chunks.c chunks.h tiles.c
libdevplug_cpu_la_LIBADD += -lm
libdevplug_cpu_la_SOURCES += lookup.c lookup.h lookup_copy.c lookup_walk.c
libdevplug_cpu_la_SOURCES += kernels/compact.c kernels/gather.c
libdevplug_cpu_la_SOURCES += reduce/lines.c reduce/lines.h
libdevplug_cpu_la_SOURCES += by_number.c by_number.h kernels/moe_permute.c
libdevplug_cpu_la_SOURCES += matmul/groups.c matmul/groups.h matmul/parts.c matmul/parts.h

if HAVE_FFI
libdevplug_cpu_la_CPPFLAGS = $(AM_CPPFLAGS) $(FFI_CFLAGS) -DCPU_MODULES
libdevplug_cpu_la_LIBADD += $(FFI_LIBS)
libdevplug_cpu_la_SOURCES += \
	modules/interface.c modules/interface.h modules/module.c modules/object.c modules/object.h
endif

# Compiled once for each instruction set.
vector_sources = \
	attention/attend.c attention/attend.h \
	kernels/attention.c kernels/cast.c kernels/elementwise.c kernels/matmul.c kernels/norm.c \
	kernels/reduce.c kernels/rope.c kernels/swiglu.c kernels/table.c \
	matmul/block.c matmul/block.h matmul/panels.c matmul/panels.h \
	matmul/product.c matmul/product.h matmul/thin.c matmul/thin.h \
	vector/access.c vector/access.h vector/avx2.h vector/avx512.h vector/emulated.h \
	vector/functions.h vector/generic.h vector/stretch.h vector/vector.h
vector_sources += kernels/make.c kernels/multinomial.c kernels/random.c
vector_sources += vector/convert.c vector/convert.h vector/philox.h vector/rounding.h

vector_sources += attention/backward.c attention/forward.c attention/tiles.c attention/tiles.h
libdevplug_cpu_la_SOURCES += attention/heads.c attention/heads.h
vector_sources += kernels/scatter.c kernels/sums.c kernels/sums.h kernels/sums_grouped.c
vector_sources += kernels/adamw.c kernels/cross_entropy.c kernels/norm_bwd.c kernels/softmax.c
vector_sources += matmul/bytes.c matmul/bytes.h vector/weights.h
vector_sources += kernels/cumsum.c kernels/sort.c vector/wide.h
vector_sources += reduce/floats.c reduce/fold.h reduce/native.c reduce/widen.c reduce/words.c
vector_sources += kernels/fp8.c kernels/grouped.c kernels/moe_route.c kernels/moe_unpermute.c
vector_sources += matmul/matrices.h matmul/scaled.c matmul/scaled.h matmul/stage.c matmul/stage.h
vector_sources += vector/e4m3.h vector/greatest.h
vector_sources += kernels/weight_only.c matmul/quantised.c matmul/quantised.h
vector_sources += matmul/digits.c matmul/digits.h vector/dots.h
vector_sources += matmul/strip.c matmul/strip.h matmul/word_panels.c matmul/word_panels.h
vector_sources += kernels/quantize.c kernels/top_p.c kernels/weight_quant.c vector/integers.h

vector_sources += conv/depthwise.c conv/filters.c conv/filters.h conv/finish.c conv/finish.h
vector_sources += conv/forward.c conv/kernels.h conv/transposed.c conv/weight_gradient.c
vector_sources += conv/onednn_run.c conv/windows.c conv/windows.h kernels/conv.c vector/permute.h
libdevplug_cpu_la_SOURCES += conv/dnnl.h conv/onednn_plan.c conv/onednn_plan.h
libdevplug_cpu_la_SOURCES += conv/onednn_steps.c conv/onednn_steps.h
libdevplug_cpu_la_SOURCES += conv/conv.c conv/conv.h conv/read.c conv/read.h

vector_sources += kernels/batch_norm.c kernels/nms.c kernels/pooling.c vector/lookup.h
vector_sources += vision/argmax.c vision/channel_sums.c vision/channel_sums.h vision/filter.c
libdevplug_cpu_la_SOURCES += kernels/pad.c vision/filter.h vision/taps.c

vector_sources += map/bool.c map/f32.c map/f64.c map/i16.c map/i32.c map/i64.c map/i8.c map/u8.c
vector_sources += map/integer_loops.h map/real_loops.h map/words.h
libdevplug_cpu_la_SOURCES += map/map.h map/run.c map/runs.c map/runs.h
libdevplug_cpu_la_SOURCES += chain/blocks.c chain/blocks.h chain/plan.c chain/plan.h
vector_sources += kernels/chain.c

noinst_LTLIBRARIES = libgeneric.la
libgeneric_la_SOURCES = $(vector_sources)

if AVX
noinst_LTLIBRARIES += libavx2.la libavx512.la libbf16.la
avx2_flags = -mavx2 -mfma -mf16c
avx512_flags = $(avx2_flags) -mavx512f -mavx512bw -mavx512dq -mavx512vl -DCPU_BUILD_AVX512

libavx2_la_SOURCES = $(vector_sources)
libavx2_la_CFLAGS = $(AM_CFLAGS) $(avx2_flags) -DCPU_BUILD_AVX2
libavx512_la_SOURCES = $(vector_sources)
libavx512_la_CFLAGS = $(AM_CFLAGS) $(avx512_flags)
libbf16_la_SOURCES = matmul/amx.c matmul/amx.h matmul/amx_strip.c matmul/product.c
libbf16_la_CFLAGS = $(AM_CFLAGS) $(avx512_flags) -mavx512bf16 -mamx-tile -mamx-bf16 \
	-DCPU_BUILD_PAIRS
endif

# The manifest also goes beside the uninstalled library, so that it works from the build tree.
all-local: .libs/cpu.json
.libs/cpu.json: cpu.json
	$(AM_V_GEN)$(MKDIR_P) .libs && cp cpu.json $@

install-data-hook:
	rm -f '$(DESTDIR)$(plugindir)/libdevplug-cpu.la'

uninstall-local:
	rm -f '$(DESTDIR)$(plugindir)/libdevplug-cpu.so'
