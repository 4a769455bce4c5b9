/* nms, on one thread: each box in turn meets those kept so far, a vector of them at a time. */
#include "kernels/kernels.h"
#include "vector/access.h"
#include "views.h"

enum { X1, Y1, X2, Y2, AREA, FIELDS };

typedef struct {
    float *fields[FIELDS];
    int64_t *categories;
    int64_t count;
} box_list;

static bool is_suppressed(const box_list *kept, const float *box, int64_t category, float threshold)
{
    float *const *fields = kept->fields;
    for (int64_t i = 0; i < kept->count; i += LANES) {
        const vfloat width = vmin(vload(fields[X2] + i), vsplat(box[X2])) -
                             vmax(vload(fields[X1] + i), vsplat(box[X1]));
        const vfloat height = vmin(vload(fields[Y2] + i), vsplat(box[Y2])) -
                              vmax(vload(fields[Y1] + i), vsplat(box[Y1]));
        /* vabs keeps a compiler from fusing the product with the subtraction. */
        const vfloat shared = vabs(vmax(width, vsplat(0)) * vmax(height, vsplat(0)));
        const vfloat overlap = shared / (vload(fields[AREA] + i) + box[AREA] - shared);
        for (uint32_t hits = vbits(overlap > threshold); hits; hits &= hits - 1)
            if (kept->categories[i + __builtin_ctz(hits)] == category)
                return true;
    }
    return false;
}

/* Boxes beyond the count are zeros, which overlap nothing. */
static dp_status make_list(const dp_call *call, int64_t most, box_list *list)
{
    const int64_t room = most + LANES;
    const size_t bytes = (size_t)room * (sizeof(int64_t) + FIELDS * sizeof(float));
    *list = (box_list){0};
    const dp_status status = dp_call_scratch(call, bytes, (void **)&list->categories);
    if (status != DP_OK)
        return status;
    memset(list->categories, 0, bytes);
    for (int field = 0; field < FIELDS; field++)
        list->fields[field] = (float *)(list->categories + room) + field * room;
    return DP_OK;
}

/* Leaves the order of falling scores in `indices`. */
static dp_status sort_scores(const dp_call *call)
{
    const dp_tensor *scores = call->args[DP_NMS_SCORES].as.tensor;
    dp_tensor sorted = dp_tensor_make(NULL, scores->dtype, 1, scores->shape);
    const dp_status status = dp_call_scratch(call, dp_tensor_bytes(&sorted), &sorted.data);
    const dp_value args[] = {call->args[DP_NMS_SCORES], dp_int(0), dp_bool(true),
                             dp_tensor_value(&sorted), call->args[DP_NMS_INDICES]};
    return status == DP_OK ? dp_call_op(call, DP_OP_SORT, args, DP_COUNT_OF(args)) : status;
}

static dp_status run_nms(const dp_call *call)
{
    const dp_tensor *boxes = call->args[DP_NMS_BOXES].as.tensor;
    const dp_tensor *categories = dp_call_tensor(call, DP_NMS_CATEGORIES);
    const dp_tensor *indices = call->args[DP_NMS_INDICES].as.tensor;
    int64_t *order = indices->data;
    box_list kept;
    dp_status status = make_list(call, boxes->shape[0], &kept);
    if (status == DP_OK)
        status = sort_scores(call);
    if (status != DP_OK)
        return status;
    for (int64_t i = 0; i < boxes->shape[0]; i++) {
        const int64_t index = order[i * indices->strides[0]];
        const int64_t category = categories ? cpu_index_at(categories, index) : 0;
        const vfloat corners = load(0, cpu_tensor_row(boxes, 2, &index), 0, AREA);
        const float box[FIELDS] = {corners[X1], corners[Y1], corners[X2], corners[Y2],
                                   (corners[X2] - corners[X1]) * (corners[Y2] - corners[Y1])};
        order[i * indices->strides[0]] = -1;
        if (is_suppressed(&kept, box, category, (float)call->args[DP_NMS_THRESHOLD].as.real))
            continue;
        for (int field = 0; field < FIELDS; field++)
            kept.fields[field][kept.count] = box[field];
        kept.categories[kept.count] = category;
        order[kept.count++ * indices->strides[0]] = index;
    }
    *(int64_t *)call->args[DP_NMS_COUNT].as.tensor->data = kept.count;
    return DP_OK;
}

const dp_kernel PER_ISA(cpu_nms_kernels)[] = {
    DP_KERNEL(NMS, .dtypes = cpu_float_dtypes, .run = run_nms),
    {0},
};
