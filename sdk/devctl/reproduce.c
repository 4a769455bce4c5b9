#include "reproduce.h"

#include "text.h"

#include <errno.h>
#include <inttypes.h>
#include <printable.h>
#include <stdlib.h>
#include <unistd.h>

/* The line is itself printable, so that what is shown is what runs. */
static void append_character(char **line, const char *character, int *out_length)
{
    if (!printable_next(character, out_length)) {
        for (int index = 0; index < *out_length; index++)
            text_append(line, "", "'$'\\%03o''", (unsigned char)character[index]);
    } else if (*character == '\'') {
        text_append(line, "", "'\\''");
    } else {
        text_append(line, "", "%.*s", *out_length, character);
    }
}

static void append_quoted(char **line, const char *separator, const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,:/@";
    if (*word && !word[strspn(word, plain)]) {
        text_append(line, separator, "%s", word);
        return;
    }
    text_append(line, separator, "'");
    for (int length = 0; *word; word += length)
        append_character(line, word, &length);
    text_append(line, "", "'");
}

/* They choose the plugin and its kernels, and were perhaps set for this one command only. */
static void append_settings(char **line)
{
    for (char **setting = environ; *setting; setting++) {
        const size_t length = strspn(*setting, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
        if (strncmp(*setting, "DEVPLUG_", strlen("DEVPLUG_")) != 0 || (*setting)[length] != '=')
            continue;
        text_append(line, " ", "%.*s", (int)length, *setting);
        append_quoted(line, "=", *setting + length + 1);
    }
}

char *reproduce_command(const results *run, const result *entry, bool native)
{
    char *line = NULL;
    append_settings(&line);
    append_quoted(&line, " ", program_invocation_name);
    if (entry->part == PART_RUNTIME) {
        append_quoted(&line, " test ", run->device.text);
        append_quoted(&line, " --op ", entry->name);
    } else {
        const char *rest = entry->name + strlen(entry->group);
        append_quoted(&line, " run ", entry->group);
        append_quoted(&line, " -d ", run->device.text);
        append_quoted(&line, " --case ", rest + (*rest == '/'));
        text_append(&line, " ", "--check%s", native ? " --native" : "");
    }
    text_append(&line, " ", "--seed %" PRIu64, run->seed);
    return line;
}

/* Where the ranks from `first` on stop naming the same device. */
static size_t end_of_alike(const json_t *devices, size_t first)
{
    size_t end = first + 1;
    while (json_equal(json_array_get(devices, end), json_array_get(devices, first)))
        end++;
    return end;
}

char *reproduce_job_command(const json_t *job, const char *name, uint64_t seed, bool native)
{
    const json_t *devices = json_object_get(job, "devices");
    const size_t ranks = json_array_size(devices);
    char *line = NULL;
    append_settings(&line);
    for (size_t first = 0, end; first < ranks; first = end) {
        end = end_of_alike(devices, first);
        if (ranks > 1)
            text_append(&line, " ", "%s -n %zu", first == 0 ? "mpirun" : ":", end - first);
        append_quoted(&line, " ", program_invocation_name);
        append_quoted(&line, " test ", json_string_value(json_array_get(devices, first)));
        append_quoted(&line, " --collectives --op ", name);
        text_append(&line, " ", "--seed %" PRIu64 "%s", seed, native ? " --native" : "");
    }
    return line;
}
