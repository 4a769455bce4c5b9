#include "loader.h"

#include <devplug/ops.h>

#include <stdio.h>

/* About how many weights are on the device at their full size while a layer is quantised. */
enum { PIECE_ELEMENTS = 1 << 21 };

static dp_tensor transposed(dp_tensor tensor)
{
    const dp_tensor original = tensor;
    for (int axis = 0; axis < tensor.rank; axis++) {
        tensor.shape[axis] = original.shape[tensor.rank - 1 - axis];
        tensor.strides[axis] = original.strides[tensor.rank - 1 - axis];
    }
    return tensor;
}

/* GPT-2 stores a layer's matrices transposed. */
static bool stored_transposed(const loader *self)
{
    return self->config->family == FAMILY_GPT2 && self->scope[0];
}

static dp_tensor as_stored(const loader *self, dp_tensor tensor)
{
    return stored_transposed(self) ? transposed(tensor) : tensor;
}

/* Finds a part's tensor: a matrix, or a vector if `inputs` is NULL. */
static bool find(const loader *self, const part *named, const char *suffix, const extent *inputs,
                 stored_tensor *out_source)
{
    char full_name[128];
    snprintf(full_name, sizeof full_name, "%s%s.%s", self->scope, named->name, suffix);
    const int64_t shape[] = {named->rows.whole, inputs ? inputs->whole : 0};
    const dp_tensor like = as_stored(self, dp_tensor_make(NULL, DP_F32, inputs ? 2 : 1, shape));
    return checkpoint_require(self->files, full_name, &like, out_source);
}

/* Before memory is taken for them, so that config.json alone cannot ask for any amount. */
static bool check_parts(const loader *self, const part *parts, const char *suffix,
                        const extent *inputs)
{
    stored_tensor source;
    for (; self->files && parts->name; parts++)
        if (!find(self, parts, suffix, inputs, &source))
            return false;
    return true;
}

/* Fills `piece` from the output `row` and the input `column` on. */
static bool upload_piece(loader *self, stored_tensor source, int64_t row, int64_t column,
                         const dp_tensor *piece)
{
    const bool swapped = piece->rank == 2 && stored_transposed(self);
    const dp_tensor target = as_stored(self, *piece);
    return upload_stored(&self->uploads, source, swapped ? column : row, swapped ? row : column,
                         &target);
}

static bool reserve(const loader *self, dp_tensor *tensor)
{
    self->weights->bytes += dp_tensor_bytes(tensor);
    return tensor_alloc(self->stream, tensor);
}

/* Allocates `tensor` and fills it from its parts. */
static bool load(loader *self, const part *parts, const char *suffix, const extent *inputs,
                 dp_tensor *tensor)
{
    if (!check_parts(self, parts, suffix, inputs) || !reserve(self, tensor))
        return false;
    if (!self->files) {
        const bool norm = tensor->rank == 1 && strcmp(suffix, "weight") == 0;
        return norm ? upload_ones(&self->uploads, tensor) : upload_random(&self->uploads, tensor);
    }
    for (int64_t row = 0; parts->name; row += parts++->rows.count) {
        const dp_tensor rows = slice(*tensor, 0, row, parts->rows.count);
        stored_tensor source;
        if (!find(self, parts, suffix, inputs, &source) ||
            !upload_piece(self, source, parts->rows.first, inputs ? inputs->first : 0, &rows))
            return false;
    }
    return true;
}

bool load_norm(loader *self, const char *name, affine *norm)
{
    const part parts[] = {{name, all_of(self->config->hidden)}, {0}};
    norm->weight = norm->bias = vector(NULL, self->weights->dtype, self->config->hidden);
    return load(self, parts, "weight", NULL, &norm->weight) &&
           (self->config->family != FAMILY_GPT2 || load(self, parts, "bias", NULL, &norm->bias));
}

bool load_table(loader *self, const char *name, int64_t rows, dp_tensor *table)
{
    const extent inputs = all_of(self->config->hidden);
    *table = matrix(NULL, self->weights->dtype, rows, inputs.count);
    return load(self, (part[]){{name, all_of(rows)}, {0}}, "weight", &inputs, table);
}

/* 0 leaves a layer as it is. A head suffers most: Llama's from 4 bits, and GPT-2's even from 8,
 * since a few of its inputs are huge and multiply the rounding errors. */
static int bits_for(const loader *self, const affine *linear)
{
    if (linear != &self->weights->head || !self->weights->bits)
        return self->weights->bits;
    return self->config->family == FAMILY_GPT2 ? 0 : 8;
}

static bool reserve_quantized(const loader *self, int64_t outputs, int64_t inputs, affine *linear)
{
    const int bits = linear->bits = bits_for(self, linear);
    linear->weight = matrix(NULL, bits == 8 ? DP_I8 : DP_U8, outputs, divide_up(inputs * bits, 8));
    linear->scale = matrix(NULL, DP_F32, outputs, divide_up(inputs, GROUP_WEIGHTS));
    return reserve(self, &linear->weight) && reserve(self, &linear->scale);
}

/* Quantises `piece` into the layer at `row` and `column`, where a group starts. */
static bool quantize(const loader *self, const dp_tensor *piece, int64_t row, int64_t column,
                     const affine *linear)
{
    const int64_t rows = piece->shape[0], columns = piece->shape[1], bits = linear->bits;
    const dp_tensor q = slice(slice(linear->weight, 0, row, rows), 1, column * bits / 8,
                              divide_up(columns * bits, 8));
    const dp_tensor scale = slice(slice(linear->scale, 0, row, rows), 1, column / GROUP_WEIGHTS,
                                  divide_up(columns, GROUP_WEIGHTS));
    const dp_weight_quant_options options = {.group = dp_int(GROUP_WEIGHTS)};
    return ok(dp_op_weight_quant_with(self->stream, piece, bits, &q, &scale, &options));
}

/* A piece is a run of the file's rows, which are the layer's columns if it is stored transposed. */
static bool quantize_part(loader *self, const part *named, int64_t row, extent inputs,
                          const affine *linear)
{
    const dp_tensor whole = matrix(NULL, self->weights->dtype, named->rows.count, inputs.count);
    const int axis = stored_transposed(self);
    const int64_t length = whole.shape[axis], width = whole.shape[!axis];
    const int64_t step = divide_up(PIECE_ELEMENTS, width * GROUP_WEIGHTS) * GROUP_WEIGHTS;
    stored_tensor source = {0};
    bool good = !self->files || find(self, named, "weight", &inputs, &source);
    for (int64_t first = 0; good && first < length; first += step) {
        const int64_t count = smaller(step, length - first);
        dp_tensor piece = matrix(NULL, whole.dtype, axis ? width : count, axis ? count : width);
        if (!tensor_alloc(self->stream, &piece))
            return false;
        const int64_t down = axis ? 0 : first, across = axis ? first : 0;
        good = (self->files ? upload_piece(self, source, named->rows.first + down,
                                           inputs.first + across, &piece)
                            : upload_random(&self->uploads, &piece)) &&
               quantize(self, &piece, row + down, across, linear);
        good = FREE_ALL(self->stream, piece.data) && good;
    }
    return good;
}

static bool load_matrix(loader *self, const part *parts, int64_t outputs, extent inputs,
                        affine *linear)
{
    if (!bits_for(self, linear)) {
        linear->weight = matrix(NULL, self->weights->dtype, outputs, inputs.count);
        return load(self, parts, "weight", &inputs, &linear->weight);
    }
    bool good = check_parts(self, parts, "weight", &inputs) &&
                reserve_quantized(self, outputs, inputs.count, linear);
    for (int64_t row = 0; good && parts->name; row += parts++->rows.count)
        good = quantize_part(self, parts, row, inputs, linear);
    return good;
}

/* Packs for a product with one row, since decoding is where the time goes. */
static bool pack(const loader *self, const affine *linear, int64_t inputs, dp_tensor *out_packed)
{
    const dp_tensor input = matrix(NULL, self->weights->dtype, 1, inputs);
    const dp_tensor output = matrix(NULL, self->weights->dtype, 1, linear->weight.shape[0]);
    if (linear->bits) {
        const dp_value args[DP_WEIGHT_ONLY_LINEAR_ARG_COUNT] = {
            [DP_WEIGHT_ONLY_LINEAR_X] = dp_tensor_value(&input),
            [DP_WEIGHT_ONLY_LINEAR_Q] = dp_tensor_value(&linear->weight),
            [DP_WEIGHT_ONLY_LINEAR_SCALE] = dp_tensor_value(&linear->scale),
            [DP_WEIGHT_ONLY_LINEAR_BIAS] = dp_tensor_value(bias_of(linear)),
            [DP_WEIGHT_ONLY_LINEAR_BITS] = dp_int(linear->bits),
            [DP_WEIGHT_ONLY_LINEAR_GROUP] = dp_int(GROUP_WEIGHTS),
            [DP_WEIGHT_ONLY_LINEAR_OUT] = dp_tensor_value(&output)};
        return ok(dp_tensor_pack(self->stream, DP_OP_WEIGHT_ONLY_LINEAR, args, DP_COUNT_OF(args),
                                 DP_WEIGHT_ONLY_LINEAR_Q, out_packed));
    }
    const dp_value args[DP_MATMUL_ARG_COUNT] = {[DP_MATMUL_A] = dp_tensor_value(&input),
                                                [DP_MATMUL_B] = dp_tensor_value(&linear->weight),
                                                [DP_MATMUL_BIAS] = dp_tensor_value(bias_of(linear)),
                                                [DP_MATMUL_TRANSPOSE_B] = dp_bool(true),
                                                [DP_MATMUL_OUT] = dp_tensor_value(&output)};
    return ok(dp_tensor_pack(self->stream, DP_OP_MATMUL, args, DP_COUNT_OF(args), DP_MATMUL_B,
                             out_packed));
}

/* Of two forms of a weight, frees the one that is not kept. */
static bool keep(const loader *self, dp_tensor kept, dp_tensor dropped, dp_tensor *out_weight)
{
    *out_weight = kept;
    return kept.data == dropped.data || (ok(dp_memory_free(self->stream, dropped.data)) &&
                                         ok(dp_memory_trim(dp_stream_device(self->stream))));
}

static bool pack_in_place(const loader *self, affine *linear, int64_t inputs)
{
    dp_tensor packed;
    return pack(self, linear, inputs, &packed) &&
           keep(self, packed, linear->weight, &linear->weight);
}

bool load_linear(loader *self, const part *parts, extent inputs, bool biased, affine *linear)
{
    int64_t outputs = 0;
    for (const part *at = parts; at->name; at++)
        outputs += at->rows.count;
    if (outputs == 0 || inputs.count == 0)
        return true;
    linear->bias = vector(NULL, self->weights->dtype, outputs);
    return load_matrix(self, parts, outputs, inputs, linear) &&
           (!biased || load(self, parts, "bias", NULL, &linear->bias)) &&
           pack_in_place(self, linear, inputs.count);
}

static bool can_look_up(const loader *self, const dp_tensor *table, bool *out_native)
{
    const dp_tensor ids = vector(NULL, DP_I64, 1);
    const dp_tensor rows = matrix(NULL, table->dtype, 1, table->shape[1]);
    const dp_value args[DP_EMBEDDING_ARG_COUNT] = {[DP_EMBEDDING_WEIGHT] = dp_tensor_value(table),
                                                   [DP_EMBEDDING_X] = dp_tensor_value(&ids),
                                                   [DP_EMBEDDING_OUT] = dp_tensor_value(&rows)};
    dp_route route = DP_ROUTE_HOST;
    const dp_status status = dp_op_route(dp_stream_device(self->stream), DP_OP_EMBEDDING, args,
                                         DP_COUNT_OF(args), &route, NULL);
    *out_native = status == DP_OK && route == DP_ROUTE_NATIVE;
    return status == DP_ERROR_UNSUPPORTED || ok(status);
}

/* A quantised head is a copy. Otherwise one table serves as both, and is packed only if the device
 * can look rows up in that form. */
bool load_tied(loader *self, const char *name)
{
    const int64_t rows = self->config->vocabulary, hidden = self->config->hidden;
    affine *head = &self->weights->head;
    dp_tensor *table = &self->weights->token_table, packed;
    bool native;
    if (!load_table(self, name, rows, table))
        return false;
    if (bits_for(self, head))
        return reserve_quantized(self, rows, hidden, head) && quantize(self, table, 0, 0, head) &&
               pack_in_place(self, head, hidden);
    const bool good = pack(self, &(affine){.weight = *table}, hidden, &packed) &&
                      can_look_up(self, &packed, &native) &&
                      keep(self, native ? packed : *table, native ? *table : packed, table);
    head->weight = *table;
    return good;
}
