#include "source.h"

#include <stdio.h>

#include <chain/costs.h>

_Static_assert((int)CHAIN_OUT == (int)CHAIN_OPERANDS, "the parameter holds every operand");

static void write_formula(FILE *text, const chain_step *step, dp_dtype error_dtype)
{
    if (step->row == CHAIN_ROW_CAST)
        fputs("identity", text);
    else if (step->row == ROW_MULTIPLY)
        fputs("product", text);
    else if (step->takes_bools)
        fprintf(text, "logic_%s", formula_at(step->row)->name);
    else /* f16's inverse takes only what f16 holds */
        fprintf(text, "%s::formula_%s",
                step->precision == CHAIN_TO_F16 ? "f16"
                : error_dtype == DP_F32         ? ""
                                                : "bf16",
                formula_at(step->row)->name);
}

/* Whether its formula has operations that the compiler could mix with another step's. */
static bool is_compound(const chain_step *step)
{
    return step->variant || chain_step_cost(step) > 1;
}

static void write_input(FILE *text, const chain_step *step, uint32_t value, uint32_t input)
{
    if (is_compound(step))
        fprintf(text, "own<%u>", value);
    if (input < CHAIN_FIRST_STEP)
        fprintf(text, "(INPUT(%u))", input - CHAIN_FIRST_OPERAND);
    else
        fprintf(text, "(v%u)", input);
}

static const char *finish_of(const chain_step *step, dp_dtype error_dtype)
{
    if (step->gives_bool)
        return step->takes_bools ? "" : "truth";
    if (step->precision >= CHAIN_TO_F16)
        return step->precision == CHAIN_TO_F16 ? "to_f16" : "to_bf16";
    if (error_dtype != DP_F32)
        return step->row == ROW_SIN || step->row == ROW_COS ? "within_one" : "";
    return is_compound(step) ? "fenced" : "";
}

static void write_steps(FILE *text, const chain_form *form)
{
    fputs("#define CHAIN_STEPS", text);
    for (uint32_t index = 0; index < form->program.count; index++) {
        const chain_step *step = &form->program.steps[index];
        const dp_dtype error_dtype = chain_error_dtype(step, form->dtype);
        fprintf(text, " \\\n    const float v%u = %s(", CHAIN_FIRST_STEP + index,
                finish_of(step, error_dtype));
        write_formula(text, step, error_dtype);
        for (uint32_t i = 0; i < CHAIN_INPUTS; i++) {
            fputs(i ? ", " : "(", text);
            if (i < step->input_count)
                write_input(text, step, CHAIN_FIRST_STEP + index, step->inputs[i]);
            else
                fputs("0", text);
        }
        fputs("));", text);
    }
    fprintf(text, "\n#define CHAIN_RESULT v%u\n", CHAIN_FIRST_STEP + form->program.count - 1);
}

static void write_reduction(FILE *text, dp_op op)
{
    fprintf(text, "#define CHAIN_COMBINE %s\n#define CHAIN_NEUTRAL %s\n#define CHAIN_DIVIDES %d\n",
            op == DP_OP_MAX   ? "greater_of"
            : op == DP_OP_MIN ? "lesser_of"
                              : "sum_of",
            op == DP_OP_MAX   ? "-GPU_INFINITY"
            : op == DP_OP_MIN ? "GPU_INFINITY"
                              : "0.0f",
            op == DP_OP_MEAN);
}

static void write_accesses(FILE *text, const chain_form *form)
{
    fputs("#define CHAIN_ACCESSES", text);
    for (const chain_access *it = form->accesses; it <= &form->accesses[CHAIN_OUT]; it++)
        fprintf(text, " {%u, %u, %u},", it->kind, it->dtype, it->axes);
    fprintf(text,
            "\n#define CHAIN_WIDTH %u\n#define CHAIN_GROUPS %u\n#define CHAIN_REGISTERS %u\n"
            "#define CHAIN_RANK %u\n#define CHAIN_POSITION uint%d_t\n#define CHAIN_RAGGED %d\n",
            form->width, form->groups, form->registers, form->rank, form->is_wide ? 64 : 32,
            form->is_ragged);
}

char *chain_source(const chain_form *form)
{
    char *source = NULL;
    size_t bytes = 0;
    FILE *text = open_memstream(&source, &bytes);
    if (!text)
        return NULL;
    write_steps(text, form);
    if (form->program.reduction)
        write_reduction(text, form->program.reduction);
    write_accesses(text, form);
    fputs("#include \"kernel.cuh\"\n", text);
    const bool failed = ferror(text);
    if (fclose(text) == 0 && !failed)
        return source;
    free(source);
    return NULL;
}
