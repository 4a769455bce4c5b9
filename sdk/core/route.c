#include "route.h"

#include "builtins.h"
#include "device.h"
#include "util.h"

const dp_kernel *dpi_kernel_next(const dp_device *device, const dpi_op *op, uint32_t *cursor)
{
    if (device->plugin == dpi_reference_plugin())
        return (*cursor)++ == 0 ? &op->reference : NULL;
    while (*cursor < device->kernel_count) {
        const dpi_kernel *kernel = &device->kernels[(*cursor)++];
        if (kernel->op == op)
            return &kernel->calls;
    }
    return NULL;
}

bool dpi_argument_is_default(const dpi_arguments *arguments, uint32_t index)
{
    const dp_value *value = &arguments->values[index];
    const dp_value *usual = &arguments->op->def.args[index].default_value;
    if (!(arguments->op->scalars >> index & 1) || usual->kind == DP_VALUE_NONE)
        return dpi_values_equal(value, usual);
    /* A scalar has become a number of the call's dtype, even where it was left out. */
    const bool real = usual->kind == DP_VALUE_FLOAT;
    if (value->kind != DP_VALUE_FLOAT)
        return value->kind == DP_VALUE_INT && !real && value->as.integer == usual->as.integer;
    const double exact = real ? usual->as.real : (double)usual->as.integer;
    const bool rounded = (float)exact != exact && dpi_arguments_dtype(arguments) != DP_F64;
    return value->as.integer == dp_float(rounded ? (float)exact : exact).as.integer;
}

const char *dpi_kernel_mismatch(const dp_kernel *kernel, const dpi_arguments *arguments)
{
    const dp_op_def *def = &arguments->op->def;
    if (dpi_dtype_position(kernel->dtypes, dpi_arguments_dtype(arguments)) < 0)
        return "it does not take this dtype";
    for (uint32_t i = kernel->arg_count; i < def->arg_count; i++)
        if (!dpi_argument_is_default(arguments, i))
            return "it was built before an argument that is set here existed";
    return NULL;
}

void dpi_choice_release(dp_device *device, dpi_choice *choice)
{
    if (choice->plan && choice->kernel->release)
        choice->kernel->release(device->context, choice->plan);
    choice->plan = NULL;
}

/* A refusal leaves the choice as it is, with its reason in *out_refusal. */
static dp_status try_kernel(dp_device *device, dpi_arguments *arguments, const dp_kernel *kernel,
                            dpi_choice *choice, const char **out_refusal)
{
    const dpi_frame frame = dpi_frame_make(device, arguments, kernel, NULL);
    *out_refusal = dpi_kernel_mismatch(kernel, arguments);
    if (!*out_refusal && dpi_arguments_packed(arguments) & ~kernel->packed_args)
        *out_refusal = "it does not read that tensor packed";
    if (!*out_refusal && dpi_arguments_numbers(arguments) & ~kernel->scalar_args)
        *out_refusal = "it does not take a number for that tensor";
    if (!*out_refusal && kernel->accepts)
        *out_refusal = kernel->accepts(&frame.call);
    if (*out_refusal)
        return DP_OK;

    dpi_choice made = {.method = DPI_KERNEL, .kernel = kernel, .deviations = kernel->deviations};
    const dp_status status =
        kernel->prepare ? kernel->prepare(&frame.call, &made.plan, &made.scratch_bytes) : DP_OK;
    if (status == DP_OK) {
        *choice = made;
    } else if (status == DP_ERROR_UNSUPPORTED) {
        dpi_error_claim(status);
        *out_refusal = dp_last_error();
        return DP_OK;
    }
    return dpi_plugin_result(device, status, arguments->op->def.name);
}

static const char *kernel_name(const dp_kernel *kernel)
{
    return kernel->name ? kernel->name : kernel->op;
}

static void explain_missing_dtype(const dp_device *device, const dpi_op *op, dpi_text *why)
{
    const char *lead = "its kernels take only ";
    for (const dp_dtype *dtype = op->def.dtypes; *dtype; dtype++) {
        const dp_kernel *kernel;
        uint32_t cursor = 0;
        while ((kernel = dpi_kernel_next(device, op, &cursor)) &&
               dpi_dtype_position(kernel->dtypes, *dtype) < 0)
            continue;
        if (kernel) {
            dpi_text_add(why, "%s%s", lead, dp_dtype_name(*dtype));
            lead = ", ";
        }
    }
    if (why->length == 0)
        dpi_text_add(why, "it has no kernel for this operator in any dtype");
}

/* `why` may be NULL. */
static dp_status try_kernels(dp_device *device, dpi_arguments *arguments, dpi_choice *choice,
                             dpi_text *why)
{
    const dp_kernel *kernel;
    uint32_t cursor = 0;
    while ((kernel = dpi_kernel_next(device, arguments->op, &cursor))) {
        if (dpi_dtype_position(kernel->dtypes, dpi_arguments_dtype(arguments)) < 0)
            continue;
        const char *refusal = NULL;
        const dp_status status = try_kernel(device, arguments, kernel, choice, &refusal);
        if (status != DP_OK || !refusal)
            return status;
        if (why) {
            dpi_text_separate(why, "; ");
            dpi_text_add(why, "kernel %s declines: %s", kernel_name(kernel), refusal);
        }
    }
    if (why && why->length == 0)
        explain_missing_dtype(device, arguments->op, why);
    return DP_OK;
}

/* Whether an operator that is being composed updates this very tensor in place. */
static bool is_outer_cache(const dp_tensor *tensor, const dpi_frame *outer)
{
    for (; outer; outer = outer->parent)
        DPI_FOR_EACH_BIT (i, dpi_op_by_number(outer->call.op)->in_place)
            if (outer->call.args[i].as.tensor == tensor)
                return true;
    return false;
}

/* What a copy or a cast could change for the better. A cache that is updated in place is never
 * copied, the operators that do the copying cannot need themselves, and a cast would change the
 * bits of a NaN. */
static dpi_staging fullest_staging(const dpi_frame *dry, const dpi_arguments *arguments, bool widen)
{
    const dp_op number = arguments->op->def.number;
    dpi_staging staging = {0};
    const bool exact = number == dp_builtins.convert || arguments->op->def.flags & DP_OP_KEEPS_BITS;
    if (number == dp_builtins.relayout || (widen && exact))
        return staging;
    DPI_FOR_EACH_BIT (i, arguments->tensors & ~arguments->op->in_place &
                             ~dpi_arguments_packed(arguments)) {
        const dp_tensor *tensor = dpi_argument_tensor(arguments, i);
        if (is_outer_cache(tensor, dry->parent))
            continue;
        if (widen && (tensor->dtype == DP_F16 || tensor->dtype == DP_BF16))
            staging.widened |= 1U << i;
        if (!dp_tensor_is_contiguous(tensor) ||
            (uintptr_t)tensor->data % dry->device->properties.alignment != 0)
            staging.copied |= 1U << i;
    }
    /* A number keeps its f32 precision beside tensors of 16 bits. */
    const dp_dtype dtype = dpi_arguments_dtype(arguments);
    if (widen || (dtype != DP_F16 && dtype != DP_BF16))
        staging.copied |= dpi_arguments_numbers(arguments);
    staging.copied = widen && !staging.widened ? 0 : staging.copied | staging.widened;
    return staging;
}

static dp_status has_staged_kernel(dp_device *device, const dpi_arguments *arguments,
                                   dpi_staging staging, bool *out_found)
{
    dpi_staged staged;
    dpi_staged_make(device, arguments, staging, &staged);
    dpi_choice choice = {.method = DPI_HOST};
    dp_status status = DP_OK;
    if (dpi_arguments_check(&staged.arguments) == DP_OK)
        status = try_kernels(device, &staged.arguments, &choice, NULL);
    *out_found = choice.method == DPI_KERNEL;
    dpi_choice_release(device, &choice);
    return status;
}

/* The result of a dry run, which declines with DP_ERROR_UNSUPPORTED. */
static dp_status judge_rehearsal(dp_status status, dpi_frame *dry, dpi_method method,
                                 const char *what, dpi_choice *choice, dpi_text *why)
{
    const uint32_t deviations = dry->deviations;
    dry->deviations = 0;
    if (status == DP_OK) {
        choice->method = method;
        choice->deviations = deviations;
        dpi_text_add(why, "; it runs %s", what);
    } else if (status == DP_ERROR_UNSUPPORTED) {
        dpi_error_claim(status);
        dpi_text_add(why, "; it cannot run %s: %s", what, dp_last_error());
        return DP_OK;
    }
    return status;
}

static dp_status try_staging(dpi_frame *dry, const dpi_arguments *arguments, bool widen,
                             dpi_choice *choice, dpi_text *why)
{
    dpi_staging staging = fullest_staging(dry, arguments, widen);
    bool found = false;
    dp_status status =
        staging.copied ? has_staged_kernel(dry->device, arguments, staging, &found) : DP_OK;
    if (status != DP_OK || !found)
        return status;
    DPI_FOR_EACH_BIT (i, staging.copied & ~staging.widened) {
        const dpi_staging fewer = {staging.copied & ~(1U << i), staging.widened};
        status = has_staged_kernel(dry->device, arguments, fewer, &found);
        if (status != DP_OK)
            return status;
        if (found)
            staging = fewer;
    }
    choice->staging = staging;
    return judge_rehearsal(dpi_staging_run(dry, arguments, staging), dry, DPI_STAGED,
                           widen                                 ? "between casts to and from f32"
                           : staging.copied & arguments->tensors ? "on contiguous copies"
                                                                 : "with a tensor for the number",
                           choice, why);
}

static bool has_work(const dpi_arguments *arguments)
{
    DPI_FOR_EACH_BIT (i, dpi_arguments_written(arguments))
        if (dp_tensor_count(dpi_argument_tensor(arguments, i)) > 0)
            return true;
    return false;
}

/* Compositions that lead back to their own operator would never end. Staging does: in a kernel. */
static bool is_nested_in_itself(const dpi_op *op, const dpi_frame *parent)
{
    for (; parent; parent = parent->parent)
        if (parent->call.op == op->def.number)
            return true;
    return false;
}

static dp_status try_composed(dp_device *device, dpi_arguments *arguments, const dpi_frame *parent,
                              dpi_choice *choice, dpi_text *why)
{
    const dp_op_def *def = &arguments->op->def;
    dpi_frame dry = dpi_frame_make(device, arguments, NULL, parent);
    dry.mode = DPI_DRY;
    dp_status status = try_staging(&dry, arguments, false, choice, why);
    if (status == DP_OK && choice->method == DPI_HOST)
        status = try_staging(&dry, arguments, true, choice, why);
    if (status == DP_OK && choice->method == DPI_HOST && def->compose &&
        !dpi_arguments_packed(arguments) && !is_nested_in_itself(arguments->op, parent))
        status = judge_rehearsal(def->compose(&dry.call), &dry, DPI_COMPOSITION,
                                 "as other operators", choice, why);
    return status;
}

dp_status dpi_route_choose(dp_device *device, dpi_arguments *arguments, const dpi_frame *parent,
                           dpi_choice *out_choice, dpi_text *why)
{
    dpi_text_clear(why);
    *out_choice = (dpi_choice){.method = has_work(arguments) ? DPI_HOST : DPI_NOTHING};
    if (out_choice->method == DPI_NOTHING) {
        dpi_text_add(why, "the outputs are empty");
        return DP_OK;
    }
    dp_status status = try_kernels(device, arguments, out_choice, why);
    if (status == DP_OK && out_choice->method == DPI_KERNEL) {
        dpi_text_separate(why, "; ");
        dpi_text_add(why, "kernel %s takes it", kernel_name(out_choice->kernel));
        return DP_OK;
    }
    if (status == DP_OK)
        status = try_composed(device, arguments, parent, out_choice, why);
    if (status == DP_OK && out_choice->method == DPI_HOST && dpi_arguments_packed(arguments))
        return dpi_error(DP_ERROR_UNSUPPORTED,
                         "%s: %s: a packed tensor cannot leave its device, and %s", device->id,
                         arguments->op->def.name, why->data);
    return status;
}

dp_status dpi_route_rehearse(dpi_frame *parent, dp_op op, const dp_value *args, uint32_t count)
{
    dpi_arguments arguments;
    dp_status status = dpi_arguments_read(op, args, count, &arguments);
    if (status == DP_OK)
        status = dpi_arguments_check(&arguments);
    if (status != DP_OK) {
        dpi_error_prefix("%s: %s calls %s wrongly", parent->device->id,
                         dp_op_definition(parent->call.op)->name,
                         arguments.op ? arguments.op->def.name : "an operator");
        return status;
    }
    dpi_choice choice;
    dpi_text why;
    status = dpi_route_choose(parent->device, &arguments, parent, &choice, &why);
    dpi_choice_release(parent->device, &choice);
    parent->deviations |= choice.deviations;
    if (status == DP_OK && choice.method == DPI_HOST)
        return dpi_error(DP_ERROR_UNSUPPORTED, "%s in %s would leave the device",
                         arguments.op->def.name, dp_dtype_name(dpi_arguments_dtype(&arguments)));
    return status;
}
