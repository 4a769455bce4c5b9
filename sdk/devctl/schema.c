#include "schema.h"

#include "text.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

argument_role schema_role(const dp_arg_def *argument)
{
    if (argument->flags & DP_ARG_OUTPUT)
        return ROLE_OUTPUT;
    return argument->kind == DP_VALUE_TENSOR ? ROLE_INPUT : ROLE_ATTRIBUTE;
}

/* A number that stands for a tensor is given like an attribute. */
static bool plays(const dp_arg_def *argument, argument_role role)
{
    return schema_role(argument) == role ||
           (role == ROLE_ATTRIBUTE && argument->flags & DP_ARG_SCALAR);
}

int schema_find(const dp_op_def *op, argument_role role, const char *name, size_t length)
{
    for (uint32_t index = 0; index < op->arg_count; index++) {
        const dp_arg_def *argument = dp_def_arg(op, index);
        if (plays(argument, role) && strlen(argument->name) == length &&
            memcmp(argument->name, name, length) == 0)
            return (int)index;
    }
    return -1;
}

const dp_arg_def *schema_missing(const dp_op_def *op, argument_role role, const dp_value *args)
{
    for (uint32_t index = 0; index < op->arg_count; index++) {
        const dp_arg_def *argument = dp_def_arg(op, index);
        if (schema_role(argument) == role && !(argument->flags & DP_ARG_OPTIONAL) &&
            args[index].kind == DP_VALUE_NONE)
            return argument;
    }
    return NULL;
}

char *schema_names(const dp_op_def *op, argument_role role)
{
    char *names = NULL;
    for (uint32_t index = 0; index < op->arg_count; index++) {
        const dp_arg_def *argument = dp_def_arg(op, index);
        if (plays(argument, role))
            text_append(&names, ", ", "%s%s", argument->name,
                        argument->flags & DP_ARG_OPTIONAL ? " (optional)" : "");
    }
    return names ? names : text_format("none");
}

char *schema_expected(const dp_arg_def *attribute)
{
    char *list = NULL;
    switch (attribute->kind) {
    case DP_VALUE_TENSOR:
    case DP_VALUE_FLOAT:
        return text_format("a number");
    case DP_VALUE_BOOL:
        return text_format("true or false");
    case DP_VALUE_INTS:
        return text_format("integers separated by commas");
    case DP_VALUE_DTYPE:
        for (const dp_dtype_entry *entry = dp_dtype_table(); entry->dtype; entry++)
            text_append(&list, ", ", "%s%s", list ? "" : "one of ", entry->name);
        return list;
    default:
        for (const char *const *choice = attribute->choices; choice && *choice; choice++)
            text_append(&list, ", ", "%s%s", list ? "" : "one of ", *choice);
        return list ? list : text_format("an integer");
    }
}

/* Returns what follows the integer, or NULL if `text` does not start with one that fits. */
static const char *parse_integer(const char *text, int64_t *out_integer)
{
    char *end;
    errno = 0;
    *out_integer = strtoll(text, &end, 10);
    return end == text || errno ? NULL : end;
}

static bool parse_list(const char *text, dp_value *out_value)
{
    int64_t *integers = checked(calloc(strlen(text) / 2 + 1, sizeof *integers));
    *out_value = dp_ints(integers, 0);
    if (!*text)
        return true;
    while ((text = parse_integer(text, &integers[out_value->count++])) && *text == ',')
        text++;
    return text && !*text;
}

static bool parse_real(const char *text, dp_value *out_value)
{
    char *end;
    errno = 0;
    *out_value = dp_float(strtod(text, &end));
    return end != text && !*end && !(errno == ERANGE && isinf(out_value->as.real));
}

static bool parse_choice(const char *const *choices, const char *text, int64_t *out_index)
{
    for (*out_index = 0; choices[*out_index]; ++*out_index)
        if (strcasecmp(choices[*out_index], text) == 0)
            return true;
    return false;
}

bool schema_parse(const dp_arg_def *attribute, const char *text, dp_value *out_value)
{
    static const char *const truths[] = {"false", "true", NULL};
    static const char *const digits[] = {"0", "1", NULL};
    int64_t *integer = &out_value->as.integer;
    if (attribute->flags & DP_ARG_SCALAR) {
        *out_value = dp_int(0);
        const char *rest = parse_integer(text, integer);
        return (rest && !*rest) || parse_choice(truths, text, integer) ||
               parse_real(text, out_value);
    }
    *out_value = dp_value_make(attribute->kind, 0);
    switch (attribute->kind) {
    case DP_VALUE_FLOAT:
        return parse_real(text, out_value);
    case DP_VALUE_BOOL:
        return parse_choice(truths, text, integer) || parse_choice(digits, text, integer);
    case DP_VALUE_INTS:
        return parse_list(text, out_value);
    case DP_VALUE_DTYPE:
        *integer = dp_dtype_parse(text);
        return *integer != 0;
    default:
        if (attribute->choices)
            return parse_choice(attribute->choices, text, integer);
        text = parse_integer(text, integer);
        return text && !*text;
    }
}
