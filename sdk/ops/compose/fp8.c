#include "views.h"

dp_status dp_compose_fp8_quant(const dp_call *call)
{
    (void)call;
    return DP_ERROR_UNSUPPORTED;
}

dp_status dp_compose_fp8_dequant(const dp_call *call)
{
    (void)call;
    return DP_ERROR_UNSUPPORTED;
}

dp_status dp_compose_fp8_gemm(const dp_call *call)
{
    (void)call;
    return DP_ERROR_UNSUPPORTED;
}

dp_status dp_compose_fp8_gemm_grouped(const dp_call *call)
{
    (void)call;
    return DP_ERROR_UNSUPPORTED;
}

dp_status dp_compose_fp8_gemm_masked(const dp_call *call)
{
    (void)call;
    return DP_ERROR_UNSUPPORTED;
}

dp_status dp_compose_matmul_grouped(const dp_call *call)
{
    (void)call;
    return DP_ERROR_UNSUPPORTED;
}

dp_status dp_compose_matmul_grouped_wgrad(const dp_call *call)
{
    (void)call;
    return DP_ERROR_UNSUPPORTED;
}

dp_status dp_compose_fused_swiglu_scale_fp8_quant(const dp_call *call)
{
    (void)call;
    return DP_ERROR_UNSUPPORTED;
}
