#include "call_text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static const char *const kinds[] = {"none", "tensor", "int",  "float",
                                    "bool", "dtype",  "ints", NULL};
static const char *const lists[] = {"shape",  "strides", "values", "memory",
                                    "offset", "layout",  NULL};

/* -1 for none. */
static int index_of(const char *const *names, const char *word)
{
    for (int i = 0; word && names[i]; i++)
        if (strcmp(names[i], word) == 0)
            return i;
    return -1;
}

static bool parse_fields(char *rest, written_argument *arg)
{
    number_list *list = NULL;
    for (const char *word; (word = strsep(&rest, " "));) {
        char *end;
        const int64_t number = strtoll(word, &end, 10);
        if (!*end && list && list->count < MAX_NUMBERS) {
            list->at[list->count++] = number;
        } else if (rest && strcmp(word, "real") == 0) {
            arg->real = strtod(strsep(&rest, " "), NULL);
        } else if (rest && strcmp(word, "dtype") == 0) {
            word = strsep(&rest, " ");
            arg->dtype = dp_dtype_parse(word) | (dp_dtype)strtoul(word, NULL, 10);
        } else if (index_of(lists, word) >= 0) {
            list = &arg->lists[index_of(lists, word)];
        } else {
            return false;
        }
    }
    return true;
}

static bool parse_argument(char *line, written_call *call)
{
    const char *name = strsep(&line, " ");
    const int kind = index_of(kinds, strsep(&line, " "));
    for (uint32_t i = 0; kind >= 0 && i < call->def->arg_count; i++) {
        if (strcmp(name, dp_def_arg(call->def, i)->name) == 0) {
            call->args[i].kind = (uint32_t)kind;
            return parse_fields(line, &call->args[i]);
        }
    }
    return false;
}

bool call_parse(fuzz_input text, written_call *out_call)
{
    char *copy = strndup(text.data, text.size), *rest = copy;
    REQUIRE(copy);
    dp_op op = 0;
    bool good = dp_op_find(strsep(&rest, "\n"), &op) == DP_OK;
    if (good) {
        out_call->def = dp_op_definition(op);
        memset(out_call->args, 0, out_call->def->arg_count * sizeof *out_call->args);
    }
    while (good && rest && *rest)
        good = parse_argument(strsep(&rest, "\n"), out_call);
    free(copy);
    return good;
}

static void print_argument(FILE *out, const char *name, const written_argument *arg)
{
    fprintf(out, "%s %s", name, kinds[arg->kind]);
    if (dp_dtype_parse(dp_dtype_name(arg->dtype)))
        fprintf(out, " dtype %s", dp_dtype_name(arg->dtype));
    else if (arg->dtype)
        fprintf(out, " dtype %" PRIu32, arg->dtype);
    if (arg->kind == DP_VALUE_FLOAT)
        fprintf(out, " real %.17g", arg->real);
    for (int list = 0; list < LISTS; list++) {
        if (arg->lists[list].count > 0)
            fprintf(out, " %s", lists[list]);
        for (uint32_t i = 0; i < arg->lists[list].count; i++)
            fprintf(out, " %" PRId64, arg->lists[list].at[i]);
    }
    fputc('\n', out);
}

size_t call_print(const written_call *call, char *text, size_t room)
{
    char *printed = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&printed, &length);
    REQUIRE(out);
    fprintf(out, "%s\n", call->def->name);
    for (uint32_t i = 0; i < call->def->arg_count; i++)
        if (call->args[i].kind != DP_VALUE_NONE)
            print_argument(out, dp_def_arg(call->def, i)->name, &call->args[i]);
    REQUIRE(fclose(out) == 0);
    length = length <= room ? length : 0;
    memcpy(text, printed, length);
    free(printed);
    return length;
}
