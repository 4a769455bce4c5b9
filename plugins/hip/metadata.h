/* What a code object says of its kernels, which HIP has no call to ask for. It is a MessagePack
 * document in an ELF note, as LLVM's "User Guide for AMDGPU Backend" describes. */
#ifndef HIP_METADATA_H
#define HIP_METADATA_H

#include <host/binary.h>
#include <host/checks.h>

typedef struct hip_kernel_facts {
    gpu_parameters parameters; /* without those that the runtime adds */
    uint64_t offsets[DP_MAX_ARGS];
    uint64_t lanes;
    uint64_t threads;      /* the most in a block */
    uint64_t shared_bytes; /* static */
} hip_kernel_facts;

/* False if `code` does not describe such a kernel. */
bool hip_read_kernel_facts(gpu_bytes code, const char *name, hip_kernel_facts *out_facts);

#endif
