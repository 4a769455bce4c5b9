/* The types that frameworks and plugins share. Nothing here needs libdevplug at link time. */
#ifndef DEVPLUG_TYPES_H
#define DEVPLUG_TYPES_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A plugin runs on every core of its major version, whatever the minor one. */
#define DP_ABI_MAJOR 1
#define DP_ABI_MINOR 0

#define DP_API __attribute__((visibility("default")))
#define DP_PRINTF(index) __attribute__((format(printf, (index), (index) + 1)))
#define DP_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Later releases may add codes: treat everything but DP_OK as a failure. */
typedef int32_t dp_status;
enum {
    DP_OK = 0,
    DP_ERROR_INVALID_ARGUMENT = 1,
    DP_ERROR_NOT_FOUND = 2,
    DP_ERROR_UNSUPPORTED = 3, /* nothing was queued */
    DP_ERROR_OUT_OF_MEMORY = 4,
    DP_ERROR_NO_DEVICE = 5,     /* the plugin works, but its driver or hardware is absent */
    DP_ERROR_PLUGIN = 6,        /* a manifest or library cannot be used */
    DP_ERROR_DEVICE = 7,        /* the driver refused or failed */
    DP_ERROR_DEVICE_LOST = 8,   /* every later call on the device fails, except releases */
    DP_ERROR_BAD_DATA = 9,      /* a kernel met a bad index or length in a tensor */
    DP_ERROR_SYSTEM = 10,       /* the operating system refused */
    DP_ERROR_COMMUNICATION = 11 /* another rank is dead, late or in another call */
};

typedef int32_t dp_log_level;
enum { DP_LOG_ERROR = 0, DP_LOG_WARN = 1, DP_LOG_INFO = 2, DP_LOG_DEBUG = 3 };

/* DLPack's code, bits and lanes in one word: on a little-endian host, the bytes of a DLDataType. */
typedef uint32_t dp_dtype;
#define DP_DTYPE(code, bits, lanes) ((code) | (bits) << 8 | (lanes) << 16)
enum {
    DP_BOOL = DP_DTYPE(6, 8, 1),
    DP_U8 = DP_DTYPE(1, 8, 1),
    DP_I8 = DP_DTYPE(0, 8, 1),
    DP_I16 = DP_DTYPE(0, 16, 1),
    DP_I32 = DP_DTYPE(0, 32, 1),
    DP_I64 = DP_DTYPE(0, 64, 1),
    DP_F16 = DP_DTYPE(2, 16, 1),
    DP_BF16 = DP_DTYPE(4, 16, 1),
    DP_F32 = DP_DTYPE(2, 32, 1),
    DP_F64 = DP_DTYPE(2, 64, 1),
    DP_F8E4M3 = DP_DTYPE(10, 8, 1), /* finite only: no infinity, largest value 448 */
    DP_F8E5M2 = DP_DTYPE(12, 8, 1)
};

typedef struct dp_dtype_entry {
    dp_dtype dtype;
    const char *name;
} dp_dtype_entry;

/* Every dtype with its name, in the order that tools print them, ended by a zero dtype. */
static inline const dp_dtype_entry *dp_dtype_table(void)
{
    static const dp_dtype_entry table[] = {
        {DP_BOOL, "bool"}, {DP_U8, "u8"},   {DP_I8, "i8"},         {DP_I16, "i16"},
        {DP_I32, "i32"},   {DP_I64, "i64"}, {DP_F16, "f16"},       {DP_BF16, "bf16"},
        {DP_F32, "f32"},   {DP_F64, "f64"}, {DP_F8E4M3, "f8e4m3"}, {DP_F8E5M2, "f8e5m2"},
        {0, "unknown"}};
    return table;
}

/* "bf16" and so on, or "unknown". */
static inline const char *dp_dtype_name(dp_dtype dtype)
{
    const dp_dtype_entry *entry = dp_dtype_table();
    while (entry->dtype != 0 && entry->dtype != dtype)
        entry++;
    return entry->name;
}

/* The dtype of that name, or 0. */
static inline dp_dtype dp_dtype_parse(const char *name)
{
    const dp_dtype_entry *entry = dp_dtype_table();
    while (entry->dtype != 0 && strcmp(entry->name, name) != 0)
        entry++;
    return entry->dtype;
}

/* Every dtype is one lane of whole bytes; narrower numbers travel packed in u8 tensors. */
static inline int64_t dp_dtype_bytes(dp_dtype dtype)
{
    return (dtype >> 8 & 0xff) / 8;
}

#define DP_MAX_RANK 8

/* A view of device memory, which it does not own. This struct never changes. */
typedef struct dp_tensor {
    void *data; /* the element whose indices are all 0, aligned to the element's size */
    dp_dtype dtype;
    int32_t rank;
    int64_t shape[DP_MAX_RANK];
    int64_t strides[DP_MAX_RANK]; /* in elements; may be negative, and 0 in an input */
    uint64_t layout; /* 0 is strided; dp_tensor_pack gives others, whose strides are private */
} dp_tensor;

/* A row-major tensor without gaps. A rank beyond DP_MAX_RANK is kept, for operators to refuse. */
static inline dp_tensor dp_tensor_make(void *data, dp_dtype dtype, int32_t rank,
                                       const int64_t *shape)
{
    dp_tensor tensor;
    uint64_t stride = 1;
    memset(&tensor, 0, sizeof tensor);
    tensor.data = data;
    tensor.dtype = dtype;
    tensor.rank = rank;
    for (int32_t axis = rank < DP_MAX_RANK ? rank : DP_MAX_RANK; axis-- > 0;) {
        tensor.shape[axis] = shape[axis];
        tensor.strides[axis] = (int64_t)stride;
        stride *= shape[axis] > 0 ? (uint64_t)shape[axis] : 1;
    }
    return tensor;
}

/* The number of elements. */
static inline int64_t dp_tensor_count(const dp_tensor *tensor)
{
    int64_t count = 1;
    for (int32_t axis = 0; axis < tensor->rank; axis++)
        count *= tensor->shape[axis];
    return count;
}

/* The size of the elements when stored without gaps. */
static inline uint64_t dp_tensor_bytes(const dp_tensor *tensor)
{
    return (uint64_t)(dp_tensor_count(tensor) * dp_dtype_bytes(tensor->dtype));
}

/* Whether the tensor is row-major without gaps. The stride of an axis of length 1 is free. */
static inline int dp_tensor_is_contiguous(const dp_tensor *tensor)
{
    int64_t stride = 1;
    if (tensor->layout != 0)
        return 0;
    for (int32_t axis = tensor->rank; axis-- > 0;) {
        if (tensor->shape[axis] != 1 && tensor->strides[axis] != stride)
            return dp_tensor_count(tensor) == 0;
        stride *= tensor->shape[axis];
    }
    return 1;
}

/* Where the element that is number `index` in row-major order lies, in elements from `data`. */
static inline int64_t dp_tensor_offset(const dp_tensor *tensor, int64_t index)
{
    int64_t offset = 0;
    for (int32_t axis = tensor->rank; axis-- > 1; index /= tensor->shape[axis])
        offset += index % tensor->shape[axis] * tensor->strides[axis];
    return tensor->rank > 0 ? offset + index * tensor->strides[0] : 0;
}

/* The bytes that a strided tensor reaches: from data + *out_begin, which is not positive, up to
 * data + *out_end. Both are 0 for an empty tensor. */
static inline void dp_tensor_span(const dp_tensor *tensor, int64_t *out_begin, int64_t *out_end)
{
    const int64_t width = dp_dtype_bytes(tensor->dtype);
    *out_begin = *out_end = 0;
    if (dp_tensor_count(tensor) == 0)
        return;
    *out_end = width;
    for (int32_t axis = 0; axis < tensor->rank; axis++) {
        const int64_t reach = (tensor->shape[axis] - 1) * tensor->strides[axis] * width;
        *(reach < 0 ? out_begin : out_end) += reach;
    }
}

enum {
    DP_VALUE_NONE = 0, /* left out: an optional argument takes its default */
    DP_VALUE_TENSOR = 1,
    DP_VALUE_INT = 2,
    DP_VALUE_FLOAT = 3,
    DP_VALUE_BOOL = 4,    /* as.integer, 0 or 1 */
    DP_VALUE_DTYPE = 5,   /* as.integer */
    DP_VALUE_INTS = 6,    /* `count` of as.integers */
    DP_VALUE_STRING = 7,  /* device properties only */
    DP_VALUE_POINTER = 8, /* as.pointer; arguments of a module's functions only, like the next */
    DP_VALUE_BYTES = 9    /* `count` bytes at as.pointer: a struct passed by value */
};

/* An argument or a property. All zero bytes mean "left out". What it points at is borrowed for the
 * length of a call. The size of this struct and the places of its fields never change. */
typedef struct dp_value {
    union {
        const dp_tensor *tensor;
        const int64_t *integers;
        const char *string;
        const void *pointer;
        int64_t integer;
        double real;
    } as;
    uint32_t kind;
    uint32_t count;
} dp_value;

static inline dp_value dp_value_make(uint32_t kind, int64_t integer)
{
    dp_value value;
    value.as.integer = integer;
    value.kind = kind;
    value.count = 0;
    return value;
}

static inline dp_value dp_none(void)
{
    return dp_value_make(DP_VALUE_NONE, 0);
}

static inline dp_value dp_int(int64_t integer)
{
    return dp_value_make(DP_VALUE_INT, integer);
}

static inline dp_value dp_bool(int truth)
{
    return dp_value_make(DP_VALUE_BOOL, truth != 0);
}

static inline dp_value dp_dtype_value(dp_dtype dtype)
{
    return dp_value_make(DP_VALUE_DTYPE, dtype);
}

static inline dp_value dp_float(double real)
{
    dp_value value = dp_value_make(DP_VALUE_FLOAT, 0);
    value.as.real = real;
    return value;
}

static inline dp_value dp_ints(const int64_t *integers, uint32_t count)
{
    dp_value value = dp_value_make(DP_VALUE_INTS, 0);
    value.as.integers = integers;
    value.count = count;
    return value;
}

static inline dp_value dp_string(const char *string)
{
    dp_value value = dp_value_make(DP_VALUE_STRING, 0);
    value.as.string = string;
    return value;
}

static inline dp_value dp_pointer(const void *pointer)
{
    dp_value value = dp_value_make(DP_VALUE_POINTER, 0);
    value.as.pointer = pointer;
    return value;
}

static inline dp_value dp_bytes(const void *bytes, uint32_t count)
{
    dp_value value = dp_pointer(bytes);
    value.kind = DP_VALUE_BYTES;
    value.count = count;
    return value;
}

/* NULL gives a value that is left out. */
static inline dp_value dp_tensor_value(const dp_tensor *tensor)
{
    dp_value value = dp_value_make(tensor ? DP_VALUE_TENSOR : DP_VALUE_NONE, 0);
    value.as.tensor = tensor;
    return value;
}

/* NULL for a value that is no tensor. */
static inline const dp_tensor *dp_value_tensor(const dp_value *value)
{
    return value->kind == DP_VALUE_TENSOR ? value->as.tensor : NULL;
}

/* An operator's number. Those of op_ids.h are permanent; a vendor's operator gets one when its
 * plugin is loaded. 0 is no operator. */
typedef uint32_t dp_op;

/* Ways in which a kernel may declare that it departs from the operators' rules. */
enum {
    DP_DEVIATION_UNCHECKED_INDICES = 1 << 0, /* a bad index or length is undefined, not a fault */
    DP_DEVIATION_OWN_RANDOM_BITS = 1 << 1,   /* a seed gives other numbers than on other devices */
    DP_DEVIATION_FLUSHED_DENORMALS = 1 << 2  /* subnormal inputs and results may count as 0 */
};

/* The name of one DP_DEVIATION_*, or NULL. */
static inline const char *dp_deviation_name(uint32_t deviation)
{
    switch (deviation) {
    case DP_DEVIATION_UNCHECKED_INDICES:
        return "unchecked-indices";
    case DP_DEVIATION_OWN_RANDOM_BITS:
        return "own-random-bits";
    case DP_DEVIATION_FLUSHED_DENORMALS:
        return "flushed-denormals";
    default:
        return NULL;
    }
}

/* No operator has more arguments: inputs, attributes and outputs together. */
#define DP_MAX_ARGS 32

/* Device properties that the core reads. Every device answers all of them; the value in brackets
 * stands where a plugin sets none. */
#define DP_PROPERTY_NAME "name"                     /* string, for people [the plugin's name] */
#define DP_PROPERTY_MEMORY_BYTES "memory_bytes"     /* int [0: unknown] */
#define DP_PROPERTY_ALIGNMENT "alignment"           /* int, a power of two, of every block [16] */
#define DP_PROPERTY_TAIL_PADDING "tail_padding"     /* int, spare bytes after every block [0] */
#define DP_PROPERTY_MAX_ALLOCATION "max_allocation" /* int, the most for one `alloc` [no limit] */
#define DP_PROPERTY_GRANULARITY "granularity" /* int, what the driver rounds `alloc` to [4096] */
#define DP_PROPERTY_HOST_ADDRESSABLE "host_addressable" /* bool: the host may dereference [no] */

/* An optional int: the DLDeviceType by which other libraries know the device's memory, such as 2
 * for kDLCUDA. Set it only if they can use the plugin's addresses and native streams as they are,
 * and number the devices as the plugin does. Without it, a device is kDLCPU if it is
 * host_addressable, and else kDLExtDev with its number from dp_device_numbering. */
#define DP_PROPERTY_DLPACK_DEVICE_TYPE "dlpack_device_type"

#ifdef __cplusplus
}
#endif

#endif
