/* What a fuzz target defines and uses. It is run by libFuzzer, or by replay.c. */
#ifndef FUZZ_TARGET_H
#define FUZZ_TARGET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct fuzz_input {
    const char *data;
    size_t size;
} fuzz_input;

/* The target's folder in inputs/. */
extern const char fuzz_name[];

/* Gives the input to the product, and tells whether the product accepted it. */
bool fuzz_one(fuzz_input input);

/* Aborts, which makes the input a finding. */
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

/* An input may hold several parts, with a line "---" between them. Takes the first from `rest`;
 * after the last, parts are empty. */
fuzz_input fuzz_take_part(fuzz_input *rest);

/* A temporary folder, which is removed at exit. */
const char *fuzz_folder(void);

/* Replaces a file of that folder, or removes it if `content` is empty. The path that it gives is
 * valid until the next call. */
const char *fuzz_write(const char *name, fuzz_input content);

/* libFuzzer's entry points. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);

#endif
