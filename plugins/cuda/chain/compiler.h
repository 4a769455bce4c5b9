/* NVRTC, opened at run time, with the disk cache in front of it. Any thread may call these. */
#ifndef CUDA_CHAIN_COMPILER_H
#define CUDA_CHAIN_COMPILER_H

#include <devplug/plugin.h>

/* NULL, or a constant text that says why there is no compiler. */
const char *chain_compiler_open(void);

/* The cubin of `source` for a chip such as 90, which the caller frees. DP_ERROR_UNSUPPORTED if
 * NVRTC cannot make it. The compiler must be open. */
dp_status chain_compile(const char *source, int architecture, void **out_cubin);

/* What a source may include, under the names that the includes use. embed.sh writes them. */
extern const char *const chain_header_names[], *const chain_header_texts[];
extern const int chain_header_count;

#endif
