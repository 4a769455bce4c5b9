AM_CPPFLAGS = $(DP_CPPFLAGS)
AM_CFLAGS = $(DP_CFLAGS) -fvisibility=hidden

noinst_LTLIBRARIES = libops.la
libops_la_LIBADD = -lm
libops_la_SOURCES = \
    builtins.c list.h define.h \
    activation.c activation.h elements.c elements.h shape.c shape.h tolerance.h \
    binary.c index.c kv_cache.c kv_cache.h layer_norm.c matmul.c move.c paged_attention.c \
    reduce.c rms_norm.c rope.c softmax.c speculate.c swiglu.c swiglu.h swiglu_bwd.c unary.c
libops_la_SOURCES += full.c fusions.c
libops_la_SOURCES += paged_attention_cases.h
libops_la_SOURCES += arange.c concat.c diagonal.c multinomial.c random.c random.h
libops_la_SOURCES += attention.c attention.h attention_bwd.c attention_heads.c
libops_la_SOURCES += attention_bwd_cases.h attention_cases.h attention_shapes.h
libops_la_SOURCES += argmax.c cumsum.c extreme.c reduction.c reduction.h sort.c
libops_la_SOURCES += adamw.c cross_entropy.c log_softmax.c log_softmax.h norm_bwd.c softmax_bwd.c
libops_la_SOURCES += compact.c index_add.c index_put.c lookup.c lookup.h repeat.c scatter.c scatter.h
libops_la_SOURCES += chain.c chain.h chain_build.c chain_cases.h chain_reference.c compose/chain.c
libops_la_SOURCES += adaptive_pool.c avg_pool.c max_pool.c pooling.c pooling.h
libops_la_SOURCES += batch_norm.c batch_norm.h batch_norm_bwd.c interpolate.c moments.h nms.c pad.c
libops_la_SOURCES += compose/batch_norm.c compose/nms.c compose/planes.h compose/pooling.c
libops_la_SOURCES += compose/resize.c
libops_la_SOURCES += elementwise.c elementwise.h smooth.c ternary.c update.c compose/update.c
libops_la_SOURCES += fp8.c fp8.h fp8_gemm.c grouped.c product.c product.h
libops_la_SOURCES += fused_moe.c moe_permute.c moe_route.c moe_route.h moe_unpermute.c
libops_la_SOURCES += quantize.c quantize.h speculate_verify.c top_p.c top_p.h
libops_la_SOURCES += weight_linear.c weight_quant.c weights.h
libops_la_SOURCES += conv.c conv.h conv_bwd.c conv_shapes.c conv_sums.c conv_transpose.c
libops_la_SOURCES += conv_bwd_cases.h conv_cases.h conv_transpose_cases.h compose/conv.c

libops_la_SOURCES += \
    compose/attention.c compose/composer.c compose/composer.h compose/compositions.h \
    compose/elementwise.c compose/fp8.c compose/fp8_gemm.c compose/grouped.c compose/index.c \
    compose/make.c compose/moe_permute.c compose/moe_route.c compose/norm.c compose/packing.c \
    compose/packing.h compose/reduce.c compose/serving.c compose/softmax.c compose/train.c \
    compose/transformer.c compose/views.c compose/views.h
libops_la_SOURCES += compose/bits.c compose/bits.h compose/quantize.c compose/sampling.c

# What it prints is committed, so an ordinary build, or a cross build, never runs it.
check_PROGRAMS = dp-generate
dp_generate_LDADD = libops.la
dp_generate_SOURCES = \
    generator/calls.c generator/generator.h generator/ids.c generator/main.c generator/page.c \
    generator/stubs.c

GENERATED = sdk/include/devplug/op_ids.h sdk/include/devplug/ops.h docs/operators.md
GENERATED += sdk/bridges/python/devplug/ops.pyi
CLEANFILES = generated.tmp

.PHONY: generate
generate: dp-generate$(EXEEXT)
	$(AM_V_GEN)for file in $(GENERATED); do \
	    ./dp-generate "$${file##*/}" >generated.tmp || exit; \
	    cmp -s generated.tmp "$(top_srcdir)/$$file" || cp generated.tmp "$(top_srcdir)/$$file" || exit; \
	done

check-local: dp-generate$(EXEEXT)
	$(AM_V_at)for file in $(GENERATED); do \
	    ./dp-generate "$${file##*/}" | diff -u "$(top_srcdir)/$$file" - || \
	        { echo "$$file is stale; run make -C sdk/ops generate" >&2; exit 1; }; \
	done
