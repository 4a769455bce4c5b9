# Nothing is built here: each GPU plugin compiles these sources for its own vendor.
gpudir = $(datadir)/devplug/gpu

nobase_dist_gpu_DATA = \
    README.md \
    dialects/cuda/dialect.h \
    dialects/hip/dialect.h \
    dialects/opencl/dialect.h \
    gpu.mk \
    host/divider.h \
    host/attention.c \
    host/band.c \
    host/copy.c \
    host/gpu.h \
    host/grid.c \
    host/grid.h \
    host/images.S \
    host/images.h \
    host/kernels.c \
    host/library.c \
    host/library.h \
    host/matmul.c \
    host/operators.h \
    host/plan.c \
    host/plan.h \
    host/random.c \
    host/rows.c \
    host/sweep.c \
    host/sweep_operands.c \
    host/sweep_operands.h \
    host/runs.c \
    host/runs.h \
    host/swiglu.c \
    host/tokens.c \
    host/view.h \
    kernels/args.h \
    kernels/attention.cl \
    kernels/attention_bwd.cl \
    kernels/attention_decode.cl \
    kernels/attention_prefill.cl \
    kernels/cast.cl \
    kernels/copy.cl \
    kernels/elementwise.cl \
    kernels/functions.h \
    kernels/items.h \
    kernels/kernel.h \
    kernels/make_args.h \
    kernels/maths.h \
    kernels/matmul.cl \
    kernels/move.cl \
    kernels/multinomial.cl \
    kernels/norm.cl \
    kernels/number.h \
    kernels/paging.h \
    kernels/philox.h \
    kernels/random.cl \
    kernels/rope.cl \
    kernels/speculate.cl \
    kernels/sweep.h \
    kernels/sweep_args.h \
    kernels/sweep_logits.h \
    kernels/sweep_tile.h \
    kernels/swiglu.cl \
    kernels/team.h \
    kernels/tile.h
nobase_dist_gpu_DATA += host/gather.c host/lookup.c host/lookup.h host/scatter.c kernels/compact.cl
nobase_dist_gpu_DATA += kernels/index.cl kernels/index_args.h kernels/index_sums.cl kernels/lookup.h
nobase_dist_gpu_DATA += host/adamw.c host/cross_entropy.c host/norm_bwd.c host/pieces.c host/pieces.h host/softmax.c
nobase_dist_gpu_DATA += kernels/adamw.cl kernels/column.h kernels/cross_entropy.cl kernels/norm_bwd.cl kernels/piece.h
nobase_dist_gpu_DATA += kernels/softmax_columns.cl kernels/softmax_rows.cl kernels/train_args.h kernels/weights.h
nobase_dist_gpu_DATA += host/lines.c host/lines.h host/reduce.c host/scan.c host/sort.c
nobase_dist_gpu_DATA += kernels/chain.h kernels/keys.h kernels/partial.h kernels/radix.h
nobase_dist_gpu_DATA += kernels/reduce_packs.h kernels/reduce_words.cl kernels/tally.h
nobase_dist_gpu_DATA += kernels/terms.h
nobase_dist_gpu_DATA += kernels/reduce.cl kernels/reduce_any.cl kernels/reduce_args.h
nobase_dist_gpu_DATA += kernels/scan.cl kernels/sort.cl

nobase_dist_gpu_DATA += formulas/forms.h formulas/integer.h formulas/list.h formulas/real.h
nobase_dist_gpu_DATA += formulas/normal.h formulas/table.h host/map.c host/map.h kernels/quick.h
nobase_dist_gpu_DATA += kernels/map.h kernels/map_args.h kernels/map_float.h kernels/map_integer.h
nobase_dist_gpu_DATA += kernels/map_inputs.h kernels/plain.h
nobase_dist_gpu_DATA += kernels/map_words.h kernels/map_bf16.cl kernels/map_bool.cl
nobase_dist_gpu_DATA += kernels/map_f16.cl kernels/map_f32.cl kernels/map_f64.cl kernels/map_i16.cl
nobase_dist_gpu_DATA += kernels/map_i32.cl kernels/map_i64.cl kernels/map_i8.cl kernels/map_u8.cl
