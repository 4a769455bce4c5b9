#include "splitter.h"

#include "fields.h"

#include <ctype.h>
#include <stdlib.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum { MAX_STAGES = 16, MAX_PATTERN_BYTES = 16384, MAX_JIT_STACK = 64 << 20 };

/* A pattern can take quadratic or exponential time, and PCRE2's own limit is for one match. So all
 * matches draw on one allowance, which each byte of text adds to. A step is an item of a pattern
 * tried or a byte passed. */
enum { FIRST_STEPS = 1 << 24, STEPS_PER_BYTE = 512 };

/* Both the matches and the text between them go on to the next stage. */
typedef struct stage {
    pcre2_code *pattern; /* NULL cuts nothing */
    bool prefix_space;
} stage;

struct splitter {
    stage stages[MAX_STAGES];
    size_t count;
    bool byte_level; /* that stage has been read, and must be the last */
    pcre2_match_data *match;
    pcre2_match_context *context;
    pcre2_jit_stack *stack;
    int64_t steps_left;
    size_t position; /* of the latest step */
};

/* What ByteLevel means by `use_regex`. */
static const char gpt2_pattern[] =
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";

static const char *pcre2_reason(int code)
{
    static PCRE2_UCHAR text[128];
    pcre2_get_error_message(code, text, sizeof text);
    return (const char *)text;
}

/* Patterns are written for Oniguruma. These are the places where PCRE2 would read one otherwise. */
static bool dialects_differ(const char *at, bool in_class)
{
    if (at[0] == '\\')
        return isalpha((unsigned char)at[1]) && !strchr("pPsSdDrntfx", at[1]);
    if (in_class)
        return at[0] == '[' || strncmp(at, "&&", 2) == 0;
    if (at[0] == '{')
        return at[1] == ',' || strncmp(at + 1 + strspn(at + 1, "0123456789,"), "}+", 2) == 0;
    return strncmp(at, "(?m", 3) == 0;
}

/* Also spells out \s, which in PCRE2 takes U+180E although Unicode no longer calls it a space. */
static bool translate(const char *pattern, byte_list *out)
{
    bool in_class = false, good = bytes_append(out, "", 0);
    for (const char *at = pattern; good && *at;) {
        const size_t length = at[0] == '\\' && at[1] ? 2 : 1;
        const char *spaces = NULL;
        if (dialects_differ(at, in_class))
            return FAIL("'%.2s' in a pattern is not supported", at);
        if (strncmp(at, "\\s", 2) == 0)
            spaces = in_class ? "\\t-\\r\\x85\\p{Z}" : "[\\t-\\r\\x85\\p{Z}]";
        else if (strncmp(at, "\\S", 2) == 0)
            spaces = in_class ? "\\x{180e}\\S" : "[^\\t-\\r\\x85\\p{Z}]";
        in_class = *at == '[' || (in_class && *at != ']');
        good = spaces ? bytes_append(out, spaces, strlen(spaces)) : bytes_append(out, at, length);
        at += length;
    }
    return good;
}

static bool compile(const char *pattern, uint32_t options, stage *out)
{
    int error;
    size_t offset;
    options |= PCRE2_UTF | PCRE2_AUTO_CALLOUT;
    out->pattern =
        pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, options, &error, &offset, NULL);
    if (!out->pattern)
        return FAIL("invalid pattern: %s", pcre2_reason(error));
    /* Where there is no JIT compiler, matching falls back to the interpreter. */
    (void)pcre2_jit_compile(out->pattern, PCRE2_JIT_COMPLETE);
    return true;
}

static bool compile_regex(const char *pattern, stage *out)
{
    byte_list translated = {0};
    if (strlen(pattern) > MAX_PATTERN_BYTES)
        return FAIL("a pattern is beyond the limit of %d bytes", MAX_PATTERN_BYTES);
    const bool compiled = translate(pattern, &translated) &&
                          compile(translated.items, PCRE2_UCP | PCRE2_MULTILINE, out);
    free(translated.items);
    return compiled;
}

/* `invert` swaps matches and the text between them, which are treated alike. */
static bool read_split(const json_t *description, stage *out)
{
    const json_t *pattern = field(description, "pattern");
    const char *regex = json_string_value(field(pattern, "Regex"));
    const char *literal = json_string_value(field(pattern, "String"));
    if (!field_is(description, "behavior", "Isolated"))
        return REFUSE(description, "behavior", "Isolated");
    /* DeepSeek's pattern would be tried from every space of a run; only the first can match. */
    if (regex && strcmp(regex, "\\s+$") == 0)
        regex = "(?<!\\s)\\s+$";
    if (regex)
        return compile_regex(regex, out);
    return literal ? compile(literal, PCRE2_LITERAL, out) : REFUSE(description, "pattern", NULL);
}

static bool read_stage(splitter *self, const json_t *description)
{
    if (field_is(description, "type", "Sequence")) {
        const json_t *parts = field(description, "pretokenizers");
        for (size_t i = 0; i < json_array_size(parts); i++)
            if (!read_stage(self, json_array_get(parts, i)))
                return false;
        return true;
    }
    if (self->byte_level)
        return FAIL("a stage after ByteLevel is not supported");
    if (self->count == MAX_STAGES)
        return FAIL("has more than the limit of %d stages", MAX_STAGES);
    stage *next = &self->stages[self->count++];
    if (field_is(description, "type", "Split"))
        return read_split(description, next);
    if (field_is(description, "type", "Digits")) {
        bool single = false;
        return field_bool(description, "individual_digits", &single) &&
               compile_regex(single ? "\\p{N}" : "\\p{N}+", next);
    }
    if (!field_is(description, "type", "ByteLevel"))
        return REFUSE(description, "type", "ByteLevel, Digits, Split, Sequence");
    bool use_regex = true;
    self->byte_level = true;
    return field_bool(description, "add_prefix_space", &next->prefix_space) &&
           field_bool(description, "use_regex", &use_regex) &&
           (!use_regex || compile_regex(gpt2_pattern, next));
}

static int take_step(pcre2_callout_block *step, void *user)
{
    splitter *self = user;
    self->steps_left -= 1 + llabs((int64_t)step->current_position - (int64_t)self->position);
    self->position = step->current_position;
    return self->steps_left < 0 ? PCRE2_ERROR_CALLOUT : 0;
}

static bool prepare_matching(splitter *self)
{
    self->match = pcre2_match_data_create(1, NULL);
    self->context = pcre2_match_context_create(NULL);
    self->stack = pcre2_jit_stack_create(32768, MAX_JIT_STACK, NULL);
    if (!self->match || !self->context)
        return FAIL("out of host memory");
    pcre2_jit_stack_assign(self->context, NULL, self->stack);
    pcre2_set_match_limit(self->context, UINT32_MAX);
    pcre2_set_callout(self->context, take_step, self);
    self->steps_left = FIRST_STEPS;
    return true;
}

splitter *splitter_create(const json_t *description)
{
    splitter *self = allocate(1, sizeof *self);
    if (self && (!description || read_stage(self, description)) &&
        (self->byte_level || FAIL("has no ByteLevel stage; only byte-level BPE is supported")) &&
        prepare_matching(self))
        return self;
    splitter_destroy(self);
    return NULL;
}

void splitter_destroy(splitter *self)
{
    if (!self)
        return;
    for (size_t i = 0; i < self->count; i++)
        pcre2_code_free(self->stages[i].pattern);
    pcre2_match_data_free(self->match);
    pcre2_match_context_free(self->context);
    pcre2_jit_stack_free(self->stack);
    free(self);
}

typedef struct encoding {
    splitter *chain;
    const bpe *model;
    token_list *tokens;
} encoding;

static bool run_stage(const encoding *job, size_t index, const char *text, size_t bytes);

static bool cut(const encoding *job, size_t index, const char *text, size_t bytes)
{
    splitter *chain = job->chain;
    const pcre2_code *pattern = chain->stages[index].pattern;
    size_t done = 0;
    for (size_t from = 0; pattern && from < bytes;) {
        chain->position = from;
        /* Checking the text's UTF-8 at each match would take quadratic time. */
        const int result = pcre2_match(pattern, (PCRE2_SPTR)text, bytes, from, PCRE2_NO_UTF_CHECK,
                                       chain->match, chain->context);
        if (result == PCRE2_ERROR_NOMATCH)
            break;
        if (result == PCRE2_ERROR_CALLOUT)
            return FAIL("a pattern of tokenizer.json backtracks on this text beyond the limit of "
                        "%d steps for each byte",
                        STEPS_PER_BYTE);
        if (result < 0)
            return FAIL("the tokenizer's pattern failed on the prompt: %s", pcre2_reason(result));
        const size_t *range = pcre2_get_ovector_pointer(chain->match);
        const size_t begin = range[0], end = range[1];
        if (!run_stage(job, index + 1, text + done, begin - done) ||
            !run_stage(job, index + 1, text + begin, end - begin))
            return false;
        done = end;
        from = end + (begin == end);
        while (from < bytes && (text[from] & 0xc0) == 0x80)
            from++;
    }
    return run_stage(job, index + 1, text + done, bytes - done);
}

static bool run_stage(const encoding *job, size_t index, const char *text, size_t bytes)
{
    if (bytes == 0)
        return true;
    if (index == job->chain->count)
        return bpe_encode(job->model, text, bytes, job->tokens);
    if (!job->chain->stages[index].prefix_space || text[0] == ' ')
        return cut(job, index, text, bytes);
    byte_list spaced = {0};
    const bool good = bytes_append(&spaced, " ", 1) && bytes_append(&spaced, text, bytes) &&
                      cut(job, index, spaced.items, spaced.count);
    free(spaced.items);
    return good;
}

bool splitter_encode(splitter *self, const bpe *model, const char *text, size_t bytes,
                     token_list *tokens)
{
    const encoding job = {self, model, tokens};
    self->steps_left += STEPS_PER_BYTE * (int64_t)bytes;
    return run_stage(&job, 0, text, bytes);
}
