/* A command line, read by a table of its options. */
#ifndef SAMPLES_SETTINGS_H
#define SAMPLES_SETTINGS_H

#include "failure.h"

/* An option, and where its value goes. */
typedef struct setting setting;
struct setting {
    const char *name;
    bool (*parse)(const setting *self, const char *text); /* NULL for a flag, which sets a bool */
    void *target;
    int64_t least, most; /* for a number */
};

bool parse_text(const setting *self, const char *text);  /* a const char * */
bool parse_file(const setting *self, const char *text);  /* the same, but not empty */
bool parse_whole(const setting *self, const char *text); /* an int64_t */
bool parse_dtype(const setting *self, const char *text); /* a dp_dtype: f32, f16 or bf16 */

/* Reads digits with spaces around them, and moves `text` past them. */
bool read_number(const char **text, int64_t most, int64_t *out_number);

/* The table starts with "help", for which -h also stands. The words that are no options are moved
 * to argv[1] onwards, and counted. */
bool settings_parse(int argc, char **argv, const setting *table, int count, int *out_words);

#endif
