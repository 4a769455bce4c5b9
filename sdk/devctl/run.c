#include "command.h"
#include "run_check.h"
#include "schema.h"
#include "table.h"
#include "text.h"

#include <devplug/devplug.h>
#include <inttypes.h>
#include <safetensors.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    OPTION_DEVICE,
    OPTION_INPUT,
    OPTION_OUTPUT,
    OPTION_ATTRIBUTE,
    OPTION_CHECK,
    OPTION_CASE,
    OPTION_SEED,
    OPTION_NATIVE
};

/* One call and all that it holds. The arrays are in the order of the schema. */
typedef struct job {
    dp_device *device;
    dp_stream *stream;
    safetensors_file *input;
    dp_op op;
    const dp_op_def *schema;
    dp_value args[DP_MAX_ARGS];
    dp_tensor tensors[DP_MAX_ARGS]; /* on the device */
    void *host[DP_MAX_ARGS];
    safetensors_entry results[DP_MAX_ARGS]; /* outputs and in-place tensors, in `host` */
    size_t result_count;
    bool checks;
    run_check reference;
} job;

static int set_attribute(job *self, const char *setting)
{
    const char *equals = strchr(setting, '=');
    if (!equals)
        return usage_error(&run_command, "an attribute is given as KEY=VALUE, not '%s'", setting);
    const size_t length = (size_t)(equals - setting);
    const int index = schema_find(self->schema, ROLE_ATTRIBUTE, setting, length);
    if (index < 0) {
        char *names = schema_names(self->schema, ROLE_ATTRIBUTE);
        usage_error(&run_command, "%s has no attribute '%.*s'; its attributes: %s",
                    self->schema->name, (int)length, setting, names);
        free(names);
        return EXIT_USAGE;
    }
    const dp_arg_def *attribute = dp_def_arg(self->schema, (uint32_t)index);
    if (self->args[index].kind != DP_VALUE_NONE)
        return usage_error(&run_command, "attribute %s is given twice", attribute->name);
    if (schema_parse(attribute, equals + 1, &self->args[index]))
        return EXIT_DONE;
    char *expected = schema_expected(attribute);
    usage_error(&run_command, "attribute %s takes %s, not '%s'", attribute->name, expected,
                equals + 1);
    free(expected);
    return EXIT_USAGE;
}

static int set_attributes(job *self, const option_values *settings)
{
    for (size_t index = 0; index < settings->count; index++)
        if (set_attribute(self, settings->items[index]) != EXIT_DONE)
            return EXIT_USAGE;
    const dp_arg_def *missing = schema_missing(self->schema, ROLE_ATTRIBUTE, self->args);
    if (!missing)
        return EXIT_DONE;
    char *expected = schema_expected(missing);
    usage_error(&run_command, "%s needs -a %s=VALUE, where VALUE is %s", self->schema->name,
                missing->name, expected);
    free(expected);
    return EXIT_USAGE;
}

static int refuse_input(const job *self, const char *problem, const char *name)
{
    char *names = schema_names(self->schema, ROLE_INPUT);
    report("%s: %s tensor '%s'; the inputs of %s: %s", safetensors_path(self->input), problem, name,
           self->schema->name, names);
    free(names);
    return EXIT_FAILED;
}

/* A tensor of another name is refused: it may be an optional input, misspelt. */
static int describe_inputs(job *self, const char *path)
{
    if (!path)
        return schema_missing(self->schema, ROLE_INPUT, self->args)
                   ? usage_error(&run_command, "--input IN is missing")
                   : EXIT_DONE;
    if (!(self->input = safetensors_open(path)))
        return report("%s", failure_message());
    const safetensors_entry *entry;
    for (size_t place = 0; (entry = safetensors_at(self->input, place)); place++) {
        const int index = schema_find(self->schema, ROLE_INPUT, entry->name, strlen(entry->name));
        if (index < 0)
            return refuse_input(self, "unexpected", entry->name);
        if (self->args[index].kind != DP_VALUE_NONE)
            return report("%s: %s is a tensor here, and also given with -a", path, entry->name);
        self->tensors[index] = entry->tensor;
        self->args[index] = dp_tensor_value(&self->tensors[index]);
    }
    const dp_arg_def *missing = schema_missing(self->schema, ROLE_INPUT, self->args);
    return missing ? refuse_input(self, "missing", missing->name) : EXIT_DONE;
}

static int describe_outputs(job *self)
{
    dp_tensor outputs[DP_MAX_ARGS];
    if (check(dp_op_infer(self->op, self->args, self->schema->arg_count, outputs)) != EXIT_DONE)
        return EXIT_FAILED;
    for (uint32_t index = 0; index < self->schema->arg_count; index++) {
        if (schema_role(dp_def_arg(self->schema, index)) == ROLE_OUTPUT) {
            self->tensors[index] = outputs[index];
            self->args[index] = dp_tensor_value(&self->tensors[index]);
        }
    }
    return EXIT_DONE;
}

/* Gives a tensor its memory on both sides, and an input its contents. */
static int place_tensor(job *self, uint32_t index)
{
    const dp_arg_def *argument = dp_def_arg(self->schema, index);
    dp_tensor *tensor = &self->tensors[index];
    const uint64_t bytes = dp_tensor_bytes(tensor);
    if (check(dp_memory_alloc(self->stream, bytes, &tensor->data)) != EXIT_DONE)
        return EXIT_FAILED;
    if (!(self->host[index] = malloc(bytes ? bytes : 1)))
        return report("out of host memory for the %" PRIu64 " bytes of %s", bytes, argument->name);
    if (schema_role(argument) == ROLE_OUTPUT)
        return EXIT_DONE;
    progress("reading %s", argument->name);
    const safetensors_entry *entry = safetensors_find(self->input, argument->name);
    if (!safetensors_read(self->input, entry, 0, self->host[index], bytes))
        return report("%s", failure_message());
    return check(dp_copy_to_device(self->stream, tensor->data, self->host[index], bytes));
}

static int fetch_result(job *self, uint32_t index)
{
    const dp_tensor *tensor = &self->tensors[index];
    safetensors_entry *result = &self->results[self->result_count++];
    *result = (safetensors_entry){dp_def_arg(self->schema, index)->name, *tensor, 0};
    result->tensor.data = self->host[index];
    return check(
        dp_copy_to_host(self->stream, self->host[index], tensor->data, dp_tensor_bytes(tensor)));
}

static int execute(job *self, dp_route *out_route)
{
    const uint32_t count = self->schema->arg_count;
    int status = check(dp_stream_create(self->device, &self->stream));
    for (uint32_t index = 0; !status && index < count; index++)
        if (self->args[index].kind == DP_VALUE_TENSOR)
            status = place_tensor(self, index);
    if (status || check(dp_op_route(self->device, self->op, self->args, count, out_route, NULL)))
        return EXIT_FAILED;
    if (self->checks && run_check_prepare(&self->reference, self->schema, self->args, self->host))
        return EXIT_FAILED;

    progress("running %s on %s", self->schema->name, dp_device_id(self->device));
    status = check(dp_op_call(self->stream, self->op, self->args, count));
    for (uint32_t index = 0; !status && index < count; index++)
        if (self->args[index].kind == DP_VALUE_TENSOR &&
            dp_def_arg(self->schema, index)->flags & (DP_ARG_OUTPUT | DP_ARG_IN_PLACE))
            status = fetch_result(self, index);
    return status ? status : check(dp_stream_synchronize(self->stream));
}

static void print_summary_json(const job *self, dp_route route)
{
    json_t *outputs = json_array();
    for (size_t index = 0; index < self->result_count; index++) {
        const safetensors_entry *result = &self->results[index];
        json_t *shape = json_array();
        for (int32_t axis = 0; axis < result->tensor.rank; axis++)
            json_array_append_new(shape, json_integer(result->tensor.shape[axis]));
        json_array_append_new(outputs,
                              json_pack("{so ss so}", "name", text_json(result->name), "dtype",
                                        dp_dtype_name(result->tensor.dtype), "shape", shape));
    }
    print_json(json_pack("{so so ss so}", "op", text_json(self->schema->name), "device",
                         text_json(dp_device_id(self->device)), "route", dp_route_name(route),
                         "outputs", outputs));
}

static void print_summary_table(const job *self, dp_route route, const char *path)
{
    table rows = {0};
    table_cell(&rows, STYLE_PLAIN, "%s on %s (%s)%s%s%s%s", self->schema->name,
               dp_device_id(self->device), dp_route_name(route),
               self->checks ? " agrees with the reference" : "", self->checks && path ? " and" : "",
               path ? " wrote " : "", path ? path : "");
    table_print(&rows);
    rows.indent = 2;
    for (size_t index = 0; index < self->result_count; index++) {
        const safetensors_entry *result = &self->results[index];
        char *shape = NULL;
        for (int32_t axis = 0; axis < result->tensor.rank; axis++)
            text_append(&shape, ", ", "%" PRId64, result->tensor.shape[axis]);
        table_cell(&rows, STYLE_PLAIN, "%s", result->name);
        table_cell(&rows, STYLE_PLAIN, "%s", dp_dtype_name(result->tensor.dtype));
        table_cell(&rows, STYLE_PLAIN, "[%s]", shape ? shape : "");
        table_end_row(&rows);
        free(shape);
    }
    table_print(&rows);
}

/* /dev/stdout is such a path too, since output_open has pointed that descriptor at stderr. */
static bool is_message_stream(const char *path)
{
    struct stat file, stream;
    return stat(path, &file) == 0 && fstat(STDERR_FILENO, &stream) == 0 &&
           file.st_dev == stream.st_dev && file.st_ino == stream.st_ino &&
           (!S_ISCHR(file.st_mode) || isatty(STDERR_FILENO));
}

static int run_job(job *self, const invocation *call)
{
    const char *path = option_value(call, OPTION_OUTPUT);
    if (path && is_message_stream(path))
        return usage_error(&run_command, "OUT cannot be %s, where devctl itself prints", path);

    /* The device comes first: a vendor's operators arrive with its plugin. */
    if (check(dp_device_open(option_value(call, OPTION_DEVICE), &self->device)) ||
        check(dp_op_find(call->operand, &self->op)))
        return EXIT_FAILED;
    self->schema = dp_op_definition(self->op);
    if (set_attributes(self, &call->options[OPTION_ATTRIBUTE]) != EXIT_DONE)
        return EXIT_USAGE;

    dp_route route;
    const int described = describe_inputs(self, option_value(call, OPTION_INPUT));
    if (described != EXIT_DONE)
        return described;
    if (describe_outputs(self) || execute(self, &route))
        return EXIT_FAILED;

    if (self->checks && run_check_judge(&self->reference, self->device, self->args, self->host))
        return EXIT_FAILED;

    if (path)
        progress("writing %s", path);
    if (path && !safetensors_save(path, self->results, self->result_count))
        return report("%s", failure_message());
    if (call->json)
        print_summary_json(self, route);
    else
        print_summary_table(self, route, path);
    return EXIT_DONE;
}

static int run_file(const invocation *call)
{
    job self = {.checks = option_value(call, OPTION_CHECK)};
    int status = run_job(&self, call);
    /* The stream goes first, since after a failure it may still be copying from the host. Only the
     * first failure is reported. Closing the device frees the tensors. */
    const dp_status destroyed = dp_stream_destroy(self.stream);
    if (status == EXIT_DONE)
        status = check(destroyed);
    const dp_status freed = run_check_free(&self.reference);
    if (status == EXIT_DONE)
        status = check(freed);
    dp_device_close(self.device);
    safetensors_close(self.input);
    for (size_t index = 0; index < DP_MAX_ARGS; index++) {
        free(self.host[index]);
        if (self.args[index].kind == DP_VALUE_INTS)
            free((void *)self.args[index].as.integers);
    }
    return status;
}

static int run_trial(const invocation *call)
{
    trial_options options = {.op = call->operand,
                             .name = option_value(call, OPTION_CASE),
                             .native = option_value(call, OPTION_NATIVE),
                             .json = call->json};
    dp_device *device;
    if (option_whole_number(call, OPTION_SEED, &options.seed) != EXIT_DONE)
        return EXIT_USAGE;
    if (check(dp_device_open(option_value(call, OPTION_DEVICE), &device)) != EXIT_DONE)
        return EXIT_FAILED;
    const int status = run_check_trial(device, &options);
    dp_device_close(device);
    return status;
}

static int run_operator(const invocation *call)
{
    const bool trial = option_value(call, OPTION_CASE);
    for (int index = OPTION_INPUT; index <= OPTION_NATIVE; index++)
        if (option_value(call, index) && (trial ? index < OPTION_CHECK : index > OPTION_CASE))
            return usage_error(&run_command, "--%s %s --case", run_command.options[index].name,
                               trial ? "does not go with" : "needs");
    if (trial)
        return run_trial(call);
    if (!option_value(call, OPTION_OUTPUT) && !option_value(call, OPTION_CHECK))
        return usage_error(&run_command, "--output OUT is missing");
    return run_file(call);
}

const command run_command = {
    .name = "run",
    .operand = "OP",
    .summary = "one operator, from a file or a test case",
    .description =
        "Runs one operator. IN and OUT are safetensors files whose tensors are named as in the\n"
        "operator's schema. OUT gets every output and every in-place tensor, and is left as it\n"
        "was on failure. A VALUE is a number, true or false, a dtype, the name of a choice, or\n"
        "a list such as 2,2.\n\n"
        "--case CASE/DTYPE/VARIANT builds the call as 'devctl test' does, with the same data,\n"
        "strides, offsets, aliasing and packing, runs it in this process and always checks it.\n\n"
        "example: devctl run rms_norm -d cpu -i in.safetensors -o out.safetensors -a eps=1e-5",
    .options =
        {
            [OPTION_DEVICE] = {"device", "DEVICE", .letter = 'd',
                               .help = "such as cpu, cuda:1, auto or ref", .required = true},
            [OPTION_INPUT] = {"input", "IN", .letter = 'i', .help = "the file to read"},
            [OPTION_OUTPUT] = {"output", "OUT", .letter = 'o',
                               .help = "the file to write; optional with --check"},
            [OPTION_ATTRIBUTE] = {"attribute", "KEY=VALUE", .letter = 'a',
                                  .help = "one attribute of the operator", .repeats = true},
            [OPTION_CHECK] = {.name = "check",
                              .help = "compare with the reference, and fail if they differ"},
            [OPTION_CASE] = {.name = "case",
                             .value = "NAME",
                             .help = "instead of files, a case of 'devctl test'"},
            [OPTION_SEED] = {.name = "seed",
                             .value = "N",
                             .help = "with --case, its random data (default: 0)"},
            [OPTION_NATIVE] = {.name = "native",
                               .help = "with --case, judge the route as 'test --native' does"},
        },
    .run = run_operator,
};
