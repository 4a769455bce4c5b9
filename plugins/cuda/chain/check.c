/* Without a GPU, checks that NVRTC compiles every step and every kind of access. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "compiler.h"
#include "source.h"

enum { SKIPPED = 77 };

static dp_status fail(dp_status status, const char *format, ...)
{
    (void)format;
    return status;
}

static void print(dp_log_level level, const char *format, ...)
{
    (void)level;
    va_list values;
    va_start(values, format);
    vfprintf(stderr, format, values); /* NOLINT(clang-analyzer-valist.Uninitialized): started */
    va_end(values);
    fputc('\n', stderr);
}

const dp_host *dp_plugin_host = &(const dp_host){.fail = fail, .log = print};

static bool compiles(const chain_form *form, int architecture)
{
    char *source = chain_source(form);
    void *cubin = NULL;
    const bool made = source && chain_compile(source, architecture, &cubin) == DP_OK;
    if (!made)
        fprintf(stderr, "the source was:\n%s", source ? source : "too large");
    free(source);
    free(cubin);
    return made;
}

static chain_form plain_form(void)
{
    chain_form form = {.dtype = DP_BF16, .width = 1, .groups = 1, .registers = 128, .rank = 3};
    form.accesses[0] = form.accesses[CHAIN_OUT] = (chain_access){CHAIN_DENSE, GPU_BF16, 0};
    return form;
}

static void append(chain_form *form, dp_op op, uint32_t variant, uint32_t precision)
{
    chain_program *program = &form->program;
    const uint32_t before = program->count ? CHAIN_FIRST_STEP + program->count - 1 : 1;
    program->steps[program->count++] = chain_decode_step(chain_encode(&(chain_step){
        .op = op, .variant = variant, .precision = precision, .inputs = {before, 1, 1}}));
}

/* The formulas of all precisions are parsed each time, so each step needs to try only one. */
static bool steps_compile(void)
{
    chain_form form = plain_form();
    bool good = true;
    for (dp_op op = 1; op < DP_OP_ELEMENTWISE_CHAIN; op++) {
        for (uint32_t variant = 0; chain_row(op, variant) != CHAIN_NO_ROW; variant++) {
            if (form.program.count == CHAIN_STEPS) {
                good &= compiles(&form, 90);
                form = plain_form();
            }
            append(&form, op, variant, (op + variant) % CHAIN_PRECISIONS);
        }
    }
    return good && compiles(&form, 90);
}

static bool accesses_compile(dp_op reduction, int architecture)
{
    chain_form form = plain_form();
    form.width = 4;
    form.groups = 2;
    form.is_ragged = true;
    form.is_wide = reduction == DP_OP_MAX;
    form.accesses[1] = (chain_access){CHAIN_NUMBER, 0, 0};
    form.accesses[2] = (chain_access){CHAIN_SINGLE, GPU_F16, 1};
    form.accesses[3] = (chain_access){CHAIN_PACK, GPU_F32, 5};
    form.accesses[4] = (chain_access){CHAIN_SCATTERED, GPU_BOOL, 6};
    for (uint32_t i = 0; i < 4; i++) {
        append(&form, DP_OP_ADD, 0, CHAIN_AS_CALL);
        form.program.steps[i].inputs[1] = CHAIN_FIRST_OPERAND + 1 + i;
    }
    form.program.reduction = reduction;
    return compiles(&form, architecture);
}

int main(void)
{
    setenv("DEVPLUG_CACHE", "off", 1);
    if (chain_compiler_open())
        return SKIPPED;
    return steps_compile() && accesses_compile(0, 80) && accesses_compile(DP_OP_MEAN, 90) &&
                   accesses_compile(DP_OP_MAX, 100)
               ? EXIT_SUCCESS
               : EXIT_FAILURE;
}
