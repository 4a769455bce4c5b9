/* nms: non-maximum suppression. */
#include "define.h"

#include <inttypes.h>
#include <stdlib.h>

enum { BOXES, SCORES, CATEGORIES, THRESHOLD, INDICES, COUNT };

static const dp_arg_def nms_args[] = {
    [BOXES] = INPUT("boxes", "[N, 4]: x1, y1, x2, y2"),
    [SCORES] = INPUT("scores", "[N]"),
    [CATEGORIES] = OPTIONAL_INPUT("categories", "i32 or i64 [N]: a box suppresses only its own"),
    [THRESHOLD] = ARG(DP_VALUE_FLOAT, 0, "threshold", "from 0 to 1; it is rounded to f32"),
    [INDICES] = OUTPUT("indices", "i64 [N]: the boxes that are kept, in their order, then −1"),
    [COUNT] = OUTPUT("count", "i64 []: how many are kept"),
};

static dp_status nms_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *boxes = args[BOXES].as.tensor;
    const dp_tensor *scores = args[SCORES].as.tensor;
    const dp_tensor *categories = args[CATEGORIES].as.tensor;
    const double threshold = args[THRESHOLD].as.real;
    if (!dp_expect_rank("boxes", boxes, 2, 2))
        return DP_ERROR_INVALID_ARGUMENT;
    const int64_t count = boxes->shape[0];
    outputs[INDICES] = dp_tensor_make(NULL, DP_I64, SHAPE(count));
    outputs[COUNT] = (dp_tensor){.dtype = DP_I64};
    return dp_verdict(dp_expect_shape("boxes", boxes, SHAPE(count, 4), "two corners for each") &&
                      dp_expect_shape("scores", scores, SHAPE(count), "one for each box") &&
                      dp_expect_same_dtype("scores", scores, "boxes", boxes) &&
                      dp_expect_shape("categories", categories, SHAPE(count), "one for each box") &&
                      dp_expect_dtype("categories", categories, DP_I32, DP_I64) &&
                      ((threshold >= 0 && threshold <= 1) ||
                       dp_refuse("threshold is %g, but must be from 0 to 1", threshold)));
}

typedef struct box {
    float corners[4];
    double score;
    int64_t category, index;
} box;

static int by_falling_score(const void *left, const void *right)
{
    const box *a = left;
    const box *b = right;
    if (!isnan(a->score) != !isnan(b->score))
        return isnan(a->score) ? -1 : 1;
    if (a->score > b->score || a->score < b->score)
        return a->score > b->score ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

/* A product that the compiler cannot fuse with a later addition. */
static float product_of(float a, float b)
{
    const volatile float product = a * b;
    return product;
}

static float area_of(const float *corners)
{
    return product_of(corners[2] - corners[0], corners[3] - corners[1]);
}

static float overlap_of(const float *a, const float *b)
{
    const float width = fmaxf(fminf(a[2], b[2]) - fmaxf(a[0], b[0]), 0);
    const float height = fmaxf(fminf(a[3], b[3]) - fmaxf(a[1], b[1]), 0);
    const float shared = product_of(width, height);
    return shared / (area_of(a) + area_of(b) - shared);
}

static bool is_suppressed(const box *candidate, const box *kept, int64_t count, float threshold)
{
    for (int64_t i = 0; i < count; i++)
        if (kept[i].category == candidate->category &&
            overlap_of(kept[i].corners, candidate->corners) > threshold)
            return true;
    return false;
}

static dp_status nms_reference(const dp_call *call)
{
    const dp_value *args = call->args;
    const dp_tensor *categories = args[CATEGORIES].as.tensor;
    const int64_t count = args[BOXES].as.tensor->shape[0];
    box *boxes = calloc((size_t)count + 1, sizeof *boxes);
    if (!boxes)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for %" PRId64 " boxes", count);
    for (int64_t i = 0; i < count; i++) {
        boxes[i] = (box){.score = dp_get(args[SCORES].as.tensor, i),
                         .category = categories ? dp_get_int(categories, i) : 0,
                         .index = i};
        for (int corner = 0; corner < 4; corner++)
            boxes[i].corners[corner] = (float)dp_get(args[BOXES].as.tensor, 4 * i + corner);
    }
    qsort(boxes, (size_t)count, sizeof *boxes, by_falling_score);
    int64_t kept = 0;
    for (int64_t i = 0; i < count; i++)
        if (!is_suppressed(&boxes[i], boxes, kept, (float)args[THRESHOLD].as.real))
            boxes[kept++] = boxes[i];
    for (int64_t i = 0; i < count; i++)
        dp_set_int(args[INDICES].as.tensor, i, i < kept ? boxes[i].index : -1);
    dp_set_int(args[COUNT].as.tensor, 0, kept);
    free(boxes);
    return DP_OK;
}

/* Of random corners, a quarter make a box that has an area. */
static const dp_op_case nms_cases[] = {
    CASE("small", "boxes=[70,4]:uniform(0,100) scores=[70] threshold=0.1"),
    CASE("categories", "boxes=[150,4]:uniform(0,100) scores=[150] "
                       "categories=i32[150]:integers(-1,1) threshold=0.05 @dtypes(f32,bf16)"),
    CASE("ties", "boxes=[200,4]:integers(0,4) scores=[200]:integers(0,9) "
                 "categories=i64[200]:values(0,4294967296) threshold=0.5 @dtypes(f16)"),
    CASE("chain", "boxes=[3,4]:values(0,0,4,1,1,0,5,1,2,0,6,1) scores=[3]:values(3,2,1) "
                  "threshold=0.5 indices:expect(0,2,-1) count:expect(2)"),
    CASE("at_threshold", "boxes=[2,4]:values(0,0,10,1,0,0,3,1) scores=[2]:values(1,2) "
                         "threshold=0.3 indices:expect(1,0) count:expect(2)"),
    CASE("all_alike", "boxes=[130,4]:values(0,0,2,2) scores=[130] threshold=0.9 count:expect(1) "
                      "@dtypes(f32)"),
    CASE("no_area", "boxes=[5,4]:values(1) scores=[5]:values(-0.0,0,nan,inf,nan) threshold=0 "
                    "indices:expect(2,4,3,0,1) count:expect(5)"),
    CASE("thousands", "boxes=[2400,4]:uniform(0,100) scores=[2400] threshold=0.3 @dtypes(f32)"),
    CASE("empty", "boxes=[0,4] scores=[0] threshold=0.5 count:expect(0)"),
    BENCHMARK("detections", "boxes=[{8192},4]:uniform(0,1000) scores=[{8192}] threshold=0.5"),
};

const dp_op_def dp_def_nms = {
    OPERATOR(nms, nms_args),
    .doc = "Non-maximum suppression. Takes the boxes by falling score, with NaN first and equal "
           "scores by lower index, and keeps each unless its IoU with one that was kept exceeds "
           "`threshold`. A box's area is (x2 − x1)·(y2 − y1). Two boxes share I = w·h, where w = "
           "max(min(x2) − max(x1), 0) and h likewise, and their IoU is I/((area + area) − I). Each "
           "operation is correctly rounded to f32 and none is fused, so that every device keeps "
           "the same boxes. An IoU of NaN suppresses nothing.",
    .dtypes = dp_float_dtypes,
    .infer = nms_infer,
    .reference = nms_reference,
    .compose = dp_compose_nms,
    CASES(nms_cases),
};
