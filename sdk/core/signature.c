#include "signature.h"

#include "util.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MAX_DEPTH = 8 };

static const struct scalar {
    const char *name;
    uint32_t kind;
    uint32_t bytes;
} scalars[] = {
    {"i8", DP_PARAMETER_INT, 1},       {"i16", DP_PARAMETER_INT, 2},
    {"i32", DP_PARAMETER_INT, 4},      {"i64", DP_PARAMETER_INT, 8},
    {"u8", DP_PARAMETER_UNSIGNED, 1},  {"u16", DP_PARAMETER_UNSIGNED, 2},
    {"u32", DP_PARAMETER_UNSIGNED, 4}, {"u64", DP_PARAMETER_UNSIGNED, 8},
    {"f32", DP_PARAMETER_FLOAT, 4},    {"f64", DP_PARAMETER_FLOAT, 8},
    {"ptr", DP_PARAMETER_POINTER, 8},
};

typedef struct reader {
    const char *text;
    const char *at;
} reader;

static dp_status refuse(const reader *from, const char *wanted)
{
    return dpi_invalid("the signature \"%.200s\" needs %s at character %d", from->text, wanted,
                       (int)(from->at - from->text) + 1);
}

static char peek(reader *from)
{
    from->at += strspn(from->at, " \t\r\n");
    return *from->at;
}

static bool take(reader *from, char wanted)
{
    const bool found = peek(from) == wanted;
    from->at += found;
    return found;
}

void dpi_signature_free(dp_parameter *signature)
{
    if (!signature)
        return;
    for (uint32_t i = 0; i < signature->field_count; i++)
        dpi_signature_free((dp_parameter *)signature->fields[i]);
    free((void *)signature->fields);
    free(signature);
}

static dp_status read_scalar(reader *from, dp_parameter *type)
{
    const size_t length = strspn(from->at, "abcdefghijklmnopqrstuvwxyz0123456789_");
    for (const struct scalar *scalar = scalars; scalar < scalars + DP_COUNT_OF(scalars); scalar++) {
        if (strlen(scalar->name) == length && strncmp(from->at, scalar->name, length) == 0) {
            type->kind = scalar->kind;
            type->bytes = type->alignment = scalar->bytes;
            from->at += length;
            return DP_OK;
        }
    }
    return refuse(from, "a type (i8 to i64, u8 to u64, f32, f64, ptr or {...})");
}

static dp_status read_fields(reader *from, int depth, dp_parameter *parent);

/* Reads one type, as the next field of `parent`. */
static dp_status read_field(reader *from, int depth, dp_parameter *parent)
{
    const dp_parameter **fields =
        realloc((void *)parent->fields, (parent->field_count + 1) * sizeof *fields);
    if (fields)
        parent->fields = fields;
    dp_parameter *field = fields ? calloc(1, sizeof *field) : NULL;
    if (!field)
        return dpi_no_host_memory();
    fields[parent->field_count++] = field;
    *field = (dp_parameter){.size = sizeof *field, .kind = DP_PARAMETER_STRUCT, .alignment = 1};

    dp_status status = DP_OK;
    if (!take(from, '{'))
        status = read_scalar(from, field);
    else if (depth == MAX_DEPTH)
        status = refuse(from, "structs that are nested less deeply");
    else if ((status = read_fields(from, depth + 1, field)) == DP_OK && !take(from, '}'))
        status = refuse(from, "',' or '}'");
    if (status != DP_OK)
        return status;
    field->bytes = (uint32_t)dpi_round_up(field->bytes, field->alignment);
    field->offset = (uint32_t)dpi_round_up(parent->bytes, field->alignment);
    parent->bytes = field->offset + field->bytes;
    parent->alignment = (uint32_t)dpi_max(parent->alignment, field->alignment);
    if (parent->bytes > DPI_MAX_PARAMETER_BYTES)
        return dpi_invalid("the signature \"%.200s\" takes more than %d bytes", from->text,
                           DPI_MAX_PARAMETER_BYTES);
    return DP_OK;
}

/* After '[': reads the element's type again for each further element. */
static dp_status read_array(reader *from, const char *element, int depth, dp_parameter *parent)
{
    if (depth == 0)
        return refuse(from, "braces round the array, since only a struct's field may be one,");
    char *end = NULL;
    const long length = peek(from) >= '1' && *from->at <= '9' ? strtol(from->at, &end, 10) : 0;
    if (!end)
        return refuse(from, "a length of at least 1");
    from->at = end;
    dp_status status = take(from, ']') ? DP_OK : refuse(from, "']'");
    for (long i = 1; status == DP_OK && i < length; i++)
        status = read_field(&(reader){from->text, element}, depth, parent);
    return status;
}

static dp_status read_fields(reader *from, int depth, dp_parameter *parent)
{
    dp_status status = DP_OK;
    do {
        const char *element = from->at;
        status = read_field(from, depth, parent);
        if (status == DP_OK && take(from, '['))
            status = read_array(from, element, depth, parent);
    } while (status == DP_OK && take(from, ','));
    return status;
}

dp_status dpi_signature_parse(const char *text, dp_parameter **out_signature)
{
    dp_parameter *signature = malloc(sizeof *signature);
    if (!signature)
        return dpi_no_host_memory();
    *signature =
        (dp_parameter){.size = sizeof *signature, .kind = DP_PARAMETER_STRUCT, .alignment = 1};
    reader from = {text, text};
    dp_status status = peek(&from) ? read_fields(&from, 0, signature) : DP_OK;
    if (status == DP_OK && peek(&from))
        status = refuse(&from, "',' or its end");
    if (status == DP_OK && signature->field_count > DP_MAX_ARGS)
        status = dpi_invalid("the signature has %u parameters, and the most is %d",
                             signature->field_count, DP_MAX_ARGS);
    if (status == DP_OK)
        *out_signature = signature;
    else
        dpi_signature_free(signature);
    return status;
}

/* A u64 takes the bits of any int, since dp_int has no other way to give the upper half. */
static bool fits(const dp_parameter *type, int64_t value)
{
    if (type->bytes == 8)
        return true;
    const int64_t span = INT64_C(1) << 8 * type->bytes;
    const int64_t least = type->kind == DP_PARAMETER_INT ? -span / 2 : 0;
    return value >= least && value < least + span;
}

static dp_status fill_integer(const dp_parameter *type, const dp_value *arg, void *target)
{
    const int64_t value = arg->as.integer;
    if (arg->kind != DP_VALUE_INT && arg->kind != DP_VALUE_BOOL)
        return dpi_invalid("it is an integer: give it with dp_int");
    if (!fits(type, value))
        return dpi_invalid("%" PRId64 " does not fit %c%u", value,
                           type->kind == DP_PARAMETER_INT ? 'i' : 'u', 8 * type->bytes);
    if (type->bytes == 1)
        *(uint8_t *)target = (uint8_t)value;
    else if (type->bytes == 2)
        memcpy(target, &(uint16_t){(uint16_t)value}, 2);
    else if (type->bytes == 4)
        memcpy(target, &(uint32_t){(uint32_t)value}, 4);
    else
        memcpy(target, &value, 8);
    return DP_OK;
}

static dp_status fill_float(const dp_parameter *type, const dp_value *arg, void *target)
{
    if (arg->kind != DP_VALUE_FLOAT && arg->kind != DP_VALUE_INT)
        return dpi_invalid("it is a float: give it with dp_float");
    const double value = arg->kind == DP_VALUE_INT ? (double)arg->as.integer : arg->as.real;
    if (type->bytes == 8)
        memcpy(target, &value, 8);
    else if (__builtin_isinf((float)value) && !__builtin_isinf(value))
        return dpi_invalid("%g does not fit f32", value);
    else
        memcpy(target, &(float){(float)value}, 4);
    return DP_OK;
}

static dp_status fill_parameter(const dp_parameter *type, const dp_value *arg, void *target)
{
    switch (type->kind) {
    case DP_PARAMETER_POINTER:
        if (arg->kind == DP_VALUE_POINTER)
            memcpy(target, &arg->as.pointer, sizeof(void *));
        else if (arg->kind == DP_VALUE_TENSOR && arg->as.tensor)
            memcpy(target, &arg->as.tensor->data, sizeof(void *));
        else
            return dpi_invalid("it is a ptr: give it with dp_pointer or dp_tensor_value");
        return DP_OK;
    case DP_PARAMETER_STRUCT:
        if (arg->kind != DP_VALUE_BYTES || !arg->as.pointer)
            return dpi_invalid("it is a struct: give it with dp_bytes");
        if (arg->count != type->bytes)
            return dpi_invalid("it is a struct of %u bytes, not %u", type->bytes, arg->count);
        memcpy(target, arg->as.pointer, arg->count);
        return DP_OK;
    case DP_PARAMETER_FLOAT:
        return fill_float(type, arg, target);
    default:
        return fill_integer(type, arg, target);
    }
}

dp_status dpi_signature_fill(const dp_parameter *signature, const dp_value *args, uint32_t count,
                             char *buffer, void **values)
{
    if (count != signature->field_count)
        return dpi_invalid("it takes %u arguments, not %u", signature->field_count, count);
    for (uint32_t i = 0; i < count; i++) {
        const dp_parameter *type = signature->fields[i];
        values[i] = buffer + type->offset;
        const dp_status status = fill_parameter(type, &args[i], values[i]);
        if (status != DP_OK) {
            dpi_error_prefix("argument %u", i + 1);
            return status;
        }
    }
    return DP_OK;
}
