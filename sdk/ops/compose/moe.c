#include "views.h"

dp_status dp_compose_moe_route(const dp_call *call)
{
    (void)call;
    return DP_ERROR_UNSUPPORTED;
}

dp_status dp_compose_moe_route_bwd(const dp_call *call)
{
    (void)call;
    return DP_ERROR_UNSUPPORTED;
}

dp_status dp_compose_moe_permute(const dp_call *call)
{
    (void)call;
    return DP_ERROR_UNSUPPORTED;
}

dp_status dp_compose_moe_permute_bwd(const dp_call *call)
{
    (void)call;
    return DP_ERROR_UNSUPPORTED;
}

dp_status dp_compose_moe_unpermute(const dp_call *call)
{
    (void)call;
    return DP_ERROR_UNSUPPORTED;
}

dp_status dp_compose_moe_unpermute_bwd(const dp_call *call)
{
    (void)call;
    return DP_ERROR_UNSUPPORTED;
}

dp_status dp_compose_fused_moe(const dp_call *call)
{
    (void)call;
    return DP_ERROR_UNSUPPORTED;
}
