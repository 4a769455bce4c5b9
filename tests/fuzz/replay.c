/* Runs a target's kept inputs without libFuzzer. The name of each input's folder says whether the
 * product must accept it. */
#include "target.h"

#include "input_file.h"

#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

/* Some inputs are kept because they hung. */
enum { PATIENCE_SECONDS = 300 };

static bool is_accepted(const char *path)
{
    input_file file;
    REQUIRE(input_file_open(path, &file));
    char *data = allocate(file.bytes, 1);
    REQUIRE(data && input_file_read(&file, 0, data, file.bytes));
    const bool accepted = fuzz_one((fuzz_input){data, file.bytes});
    free(data);
    input_file_close(&file);
    return accepted;
}

static int count_surprises(const char *verdict, bool wanted)
{
    char pattern[PATH_MAX];
    glob_t found;
    int surprises = 0;
    snprintf(pattern, sizeof pattern, "%s/%s/*", fuzz_name, verdict);
    REQUIRE(glob(pattern, 0, NULL, &found) == 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        fprintf(stderr, "%s\n", found.gl_pathv[i]);
        if (is_accepted(found.gl_pathv[i]) != wanted) {
            fprintf(stderr, "FAILED: it was not %s\n", verdict);
            surprises++;
        }
    }
    globfree(&found);
    return surprises;
}

int main(void)
{
    alarm(PATIENCE_SECONDS);
    REQUIRE(chdir(FUZZ_INPUTS) == 0);
    const int surprises = count_surprises("accepted", true) + count_surprises("refused", false);
    return surprises ? EXIT_FAILURE : EXIT_SUCCESS;
}
