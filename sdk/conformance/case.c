/* The parser of case texts. A read_* function moves the cursor past what it understood. */
#include "case.h"

#include <devplug/numeric.h>
#include <devplug/plugin.h>

#include <stdlib.h>

typedef struct word {
    char text[48];
} word;

static bool skip(const char **cursor, char wanted)
{
    const bool found = **cursor == wanted;
    *cursor += found;
    return found;
}

static word read_word(const char **cursor)
{
    word result = {""};
    const size_t length = strspn(*cursor, "abcdefghijklmnopqrstuvwxyz0123456789_");
    if (length < sizeof result.text) {
        memcpy(result.text, *cursor, length);
        *cursor += length;
    }
    return result;
}

static bool is(const word *found, const char *name)
{
    return strcmp(found->text, name) == 0;
}

static bool read_numbers(const char **cursor, dp_numbers *numbers)
{
    numbers->count = 0;
    do {
        char *end;
        const double value = strtod(*cursor, &end);
        if (end == *cursor || numbers->count == DP_COUNT_OF(numbers->at))
            return false;
        numbers->at[numbers->count++] = value;
        *cursor = end;
    } while (skip(cursor, ','));
    return true;
}

static bool to_integers(const dp_numbers *numbers, int64_t *integers, uint32_t room)
{
    for (uint32_t i = 0; i < numbers->count; i++) {
        const double value = numbers->at[i];
        if (i == room || !(value > -0x1p62 && value < 0x1p62) || value != (double)(int64_t)value)
            return false;
        integers[i] = (int64_t)value;
    }
    return true;
}

static bool read_integer(const char **cursor, int64_t *out_integer)
{
    dp_numbers numbers;
    return read_numbers(cursor, &numbers) && to_integers(&numbers, out_integer, 1);
}

static bool read_shape(const char **cursor, dp_dtype dtype, dp_tensor *out_tensor)
{
    const word prefix = read_word(cursor);
    dp_numbers lengths = {0};
    int64_t shape[DP_MAX_RANK];
    if (!skip(cursor, '[') || (**cursor != ']' && !read_numbers(cursor, &lengths)) ||
        !to_integers(&lengths, shape, DP_MAX_RANK))
        return false;
    *out_tensor = dp_tensor_make(NULL, prefix.text[0] ? dp_dtype_parse(prefix.text) : dtype,
                                 (int32_t)lengths.count, shape);
    return out_tensor->dtype != 0 && skip(cursor, ']');
}

static bool apply_fill(dp_recipe *recipe, const word *name, const dp_numbers *numbers)
{
    static const char *const names[] = {"normal", "uniform", "integers", "distinct",
                                        "values", "ramp",    "edges"};
    for (dp_fill fill = 0; fill < DP_COUNT_OF(names); fill++) {
        if (!is(name, names[fill]))
            continue;
        recipe->fill = fill;
        recipe->parameters = *numbers;
        if (fill == DP_FILL_VALUES)
            return numbers->count > 0;
        return numbers->count == (fill == DP_FILL_EDGES ? 0 : 2);
    }
    return false;
}

static bool apply_patch(dp_recipe *recipe, dp_numbers numbers)
{
    int64_t range[2];
    if (numbers.count-- != 3 || !to_integers(&numbers, range, 2) || range[0] < 0 ||
        recipe->patch_count == DP_COUNT_OF(recipe->patches))
        return false;
    recipe->patches[recipe->patch_count++] = (dp_patch){range[0], range[1], numbers.at[2]};
    return true;
}

static bool to_index(const dp_numbers *numbers, int64_t *out_index)
{
    return numbers->count == 1 && to_integers(numbers, out_index, 1) && *out_index >= 0;
}

static bool read_modifier(const char **cursor, dp_recipe *recipe)
{
    const word name = read_word(cursor);
    dp_numbers numbers = {0};
    if (skip(cursor, '(') && !(read_numbers(cursor, &numbers) && skip(cursor, ')')))
        return false;
    recipe->placed |= is(&name, "strides") || is(&name, "offset");
    if (is(&name, "put"))
        return apply_patch(recipe, numbers);
    if (is(&name, "offset"))
        return to_index(&numbers, &recipe->offset);
    if (is(&name, "from"))
        return to_index(&numbers, &recipe->known_from);

    if (is(&name, "strides"))
        recipe->strides = numbers;
    else if (is(&name, "expect") && numbers.count > 0)
        recipe->known = numbers;
    else if (is(&name, "within") && numbers.count == 1)
        recipe->known_within = numbers.at[0];
    else if (is(&name, "constant"))
        recipe->constant = true;
    else if (is(&name, "fixed"))
        recipe->fixed = true;
    else if (is(&name, "no_infinity"))
        recipe->no_infinity = true;
    else
        return apply_fill(recipe, &name, &numbers);
    return true;
}

static bool read_choice(const char **cursor, const char *const *choices, int64_t *out_index)
{
    const word name = read_word(cursor);
    for (*out_index = 0; choices[*out_index]; ++*out_index)
        if (is(&name, choices[*out_index]))
            return true;
    return false;
}

static bool read_attribute(const char **cursor, const dp_arg_def *arg, dp_recipe *recipe,
                           dp_value *value)
{
    static const char *const truths[] = {"false", "true", NULL};
    dp_numbers numbers = {0};
    *value = dp_value_make(arg->kind, 0);
    if (arg->choices || arg->kind == DP_VALUE_BOOL)
        return read_choice(cursor, arg->choices ? arg->choices : truths, &value->as.integer);
    if (arg->kind == DP_VALUE_INT)
        return read_integer(cursor, &value->as.integer);
    if (arg->kind == DP_VALUE_DTYPE) {
        const word name = read_word(cursor);
        value->as.integer = dp_dtype_parse(name.text);
        return value->as.integer != 0;
    }
    const bool empty_list = arg->kind == DP_VALUE_INTS && (!**cursor || **cursor == ' ');
    if (!empty_list && !read_numbers(cursor, &numbers))
        return false;
    if (arg->kind == DP_VALUE_FLOAT) {
        value->as.real = numbers.at[0];
        return numbers.count == 1;
    }
    *value = dp_ints(recipe->list, numbers.count);
    return to_integers(&numbers, recipe->list, DP_COUNT_OF(recipe->list));
}

/* An int keeps all its 64 bits. */
static bool read_scalar(const char **cursor, dp_value *out_value)
{
    char *whole_end;
    char *end;
    const int64_t integer = strtoll(*cursor, &whole_end, 10);
    const double real = strtod(*cursor, &end);
    if (end == *cursor)
        return false;
    *out_value = whole_end == end ? dp_int(integer) : dp_float(real);
    *cursor = end;
    return true;
}

static bool read_argument(const char **cursor, dp_case *test)
{
    const word name = read_word(cursor);
    uint32_t index = 0;
    while (index < test->call.count && !is(&name, dp_case_arg_name(test, index)))
        index++;
    if (index == test->call.count)
        return false;

    const dp_arg_def *arg = dp_def_arg(test->def, index);
    dp_recipe *recipe = &test->recipes[index];
    dp_tensor *tensor = &test->call.tensors[index];
    if (!(arg->flags & DP_ARG_OUTPUT) && !skip(cursor, '='))
        return false;
    if (arg->flags & DP_ARG_SCALAR && read_scalar(cursor, &test->call.args[index]))
        return true;
    if (arg->kind != DP_VALUE_TENSOR)
        return read_attribute(cursor, arg, recipe, &test->call.args[index]);
    test->call.args[index] = dp_tensor_value(tensor);
    bool valid = arg->flags & DP_ARG_OUTPUT || read_shape(cursor, test->dtype, tensor);
    while (valid && skip(cursor, ':'))
        valid = read_modifier(cursor, recipe);
    return valid;
}

static bool read_dtypes(const char **cursor, dp_case *test)
{
    const bool real = dp_dtype_is_float(test->dtype);
    test->excluded = true;
    do {
        const word name = read_word(cursor);
        if (is(&name, "floats"))
            test->excluded &= !real || dp_dtype_bytes(test->dtype) == 1;
        else if (is(&name, "integers"))
            test->excluded &= real || test->dtype == DP_BOOL;
        else if (dp_dtype_parse(name.text))
            test->excluded &= dp_dtype_parse(name.text) != test->dtype;
        else
            return false;
    } while (skip(cursor, ','));
    return true;
}

static bool read_directive(const char **cursor, dp_case *test)
{
    static const char *const faults[] = {"index", "length", "division", "weight", "grouping", NULL};
    const word name = read_word(cursor);
    int64_t fault;
    if (!skip(cursor, '('))
        return false;
    if (is(&name, "fault") && read_choice(cursor, faults, &fault)) {
        test->fault = faults[fault];
        test->fault_code = DP_FAULT_INDEX + (uint32_t)fault;
        return skip(cursor, ')');
    }
    return ((is(&name, "dtypes") && read_dtypes(cursor, test)) ||
            (is(&name, "rows") && read_integer(cursor, &test->rows))) &&
           skip(cursor, ')');
}

static void set_defaults(dp_case *test)
{
    for (uint32_t i = 0; i < test->call.count; i++) {
        const dp_arg_def *arg = dp_def_arg(test->def, i);
        const bool required_output = arg->flags & DP_ARG_OUTPUT && !(arg->flags & DP_ARG_OPTIONAL);
        test->call.args[i] =
            required_output ? dp_tensor_value(&test->call.tensors[i]) : arg->default_value;
        test->recipes[i].parameters = (dp_numbers){2, {0, 1}};
        test->recipes[i].known_within = 1e-5;
    }
    if (dp_def_arg(test->def, test->def->dtype_arg)->kind == DP_VALUE_DTYPE)
        test->call.args[test->def->dtype_arg] = dp_dtype_value(test->dtype);
}

static bool recipe_fits(const dp_recipe *recipe, const dp_tensor *tensor)
{
    const int64_t count = dp_tensor_count(tensor);
    const double choices = recipe->parameters.at[1] - recipe->parameters.at[0] + 1;
    int64_t strides[DP_MAX_RANK];
    bool fits = to_integers(&recipe->strides, strides, DP_MAX_RANK) &&
                (recipe->strides.count == 0 || recipe->strides.count == (uint32_t)tensor->rank) &&
                (recipe->known.count == 0 || recipe->known_from + recipe->known.count <= count);
    if (recipe->fill == DP_FILL_INTEGERS || recipe->fill == DP_FILL_DISTINCT)
        fits &= choices >= (recipe->fill == DP_FILL_DISTINCT ? (double)count : 1);
    for (uint32_t i = 0; i < recipe->patch_count; i++)
        fits &= recipe->patches[i].end <= count;
    return fits;
}

bool dp_case_read(const dp_op_def *def, uint32_t index, dp_dtype dtype, dp_case *out_case,
                  dp_report *report)
{
    if (index >= def->case_count)
        return dp_report_fail(report, "%s has no case %u", def->name, index);
    *out_case = (dp_case){.def = def,
                          .source = dp_def_case(def, index),
                          .dtype = dtype,
                          .call.count = def->arg_count};
    set_defaults(out_case);
    for (const char *cursor = out_case->source->text; *(cursor += strspn(cursor, " "));) {
        const char *item = cursor;
        const bool valid = skip(&cursor, '@') ? read_directive(&cursor, out_case)
                                              : read_argument(&cursor, out_case);
        if (!valid || (*cursor && *cursor != ' '))
            return dp_report_fail(report, "case %s of %s: cannot read \"%.*s\"",
                                  out_case->source->name, def->name, (int)strcspn(item, " "), item);
    }
    if (out_case->excluded)
        return true;
    if (!dp_operands_infer(def, &out_case->call, report))
        return false;
    for (uint32_t i = 0; i < def->arg_count; i++)
        if (dp_operands_has(&out_case->call, i) &&
            !recipe_fits(&out_case->recipes[i], &out_case->call.tensors[i]))
            return dp_report_fail(report, "case %s of %s: the modifiers of %s do not fit its shape",
                                  out_case->source->name, def->name, dp_case_arg_name(out_case, i));
    return true;
}

bool dp_case_read_ordinary(const dp_op_def *def, dp_dtype dtype, dp_case *out_case,
                           dp_report *report)
{
    for (uint32_t index = 0; index < def->case_count; index++) {
        if (!dp_case_read(def, index, dtype, out_case, report))
            return false;
        if (!out_case->excluded)
            return true;
    }
    return dp_report_fail(report, "%s has no case for %s", def->name, dp_dtype_name(dtype));
}

bool dp_operands_infer(const dp_op_def *def, dp_operands *call, dp_report *report)
{
    dp_tensor outputs[DP_MAX_ARGS];
    if (!dp_report_status(report, dp_op_infer(def->number, call->args, call->count, outputs)))
        return false;
    for (uint32_t i = 0; i < call->count; i++)
        if (dp_def_arg(def, i)->flags & DP_ARG_OUTPUT)
            call->tensors[i] = outputs[i];
    return true;
}

void dp_operands_copy(dp_operands *target, const dp_operands *source)
{
    *target = *source;
    for (uint32_t i = 0; i < target->count; i++)
        if (dp_operands_has(target, i))
            target->args[i].as.tensor = &target->tensors[i];
}
