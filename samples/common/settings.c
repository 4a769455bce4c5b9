#include "settings.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>

/* Each option has a key of its own, or getopt would not find an abbreviation ambiguous. */
enum { WORD_KEY = 1, FIRST_KEY = 256 };

bool read_number(const char **text, int64_t most, int64_t *out_number)
{
    char *end;
    *text += strspn(*text, " ");
    if (!isdigit((unsigned char)**text))
        return false;
    errno = 0;
    *out_number = strtoll(*text, &end, 10);
    *text = end + strspn(end, " ");
    return errno == 0 && *out_number <= most;
}

bool parse_text(const setting *self, const char *text)
{
    *(const char **)self->target = text;
    return true;
}

bool parse_whole(const setting *self, const char *text)
{
    const char *at = text;
    int64_t *number = self->target;
    return (read_number(&at, self->most, number) && !*at && *number >= self->least) ||
           FAIL("--%s takes a number from %" PRId64 " to %" PRId64 ", not '%.80s'", self->name,
                self->least, self->most, text);
}

bool parse_file(const setting *self, const char *text)
{
    return *text ? parse_text(self, text) : FAIL("--%s needs a file's name", self->name);
}

bool parse_dtype(const setting *self, const char *text)
{
    const dp_dtype dtype = *(dp_dtype *)self->target = dp_dtype_parse(text);
    return dtype == DP_F32 || dtype == DP_F16 || dtype == DP_BF16 ||
           FAIL("--dtype takes f32, f16 or bf16, not '%.80s'", text);
}

static bool apply(const setting *option, const char *text)
{
    if (option->parse)
        return option->parse(option, text);
    *(bool *)option->target = true;
    return true;
}

static bool read_words(int argc, char **argv, const setting *table, const struct option *known,
                       int *words)
{
    for (int key, at = 1; (key = getopt_long(argc, argv, "-:h", known, NULL)) != -1; at = optind) {
        if (key == ':')
            return FAIL("%s needs a value", argv[at]);
        if (key == '?')
            return FAIL("unknown option '%.80s'", argv[at]);
        if (key == WORD_KEY)
            argv[++*words] = optarg;
        else if (!apply(&table[key == 'h' ? 0 : key - FIRST_KEY], optarg))
            return false;
    }
    while (optind < argc)
        argv[++*words] = argv[optind++];
    return true;
}

bool settings_parse(int argc, char **argv, const setting *table, int count, int *out_words)
{
    /* On the stack, because callers take any failure here for wrong usage. */
    struct option known[64] = {0};
    assert(count < (int)DP_COUNT_OF(known));
    for (int i = 0; i < count; i++)
        known[i] = (struct option){table[i].name, table[i].parse ? required_argument : no_argument,
                                   NULL, FIRST_KEY + i};
    *out_words = 0;
    return read_words(argc, argv, table, known, out_words);
}
