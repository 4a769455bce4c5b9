#include "command.h"
#include "embedded.h"
#include "output.h"
#include "text.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

enum { LONGEST_NAME = 63 };

typedef struct package {
    const char *folder;
    char *name;   /* in lower case, as devplug shows it */
    char *symbol; /* the name as Automake spells it in a variable */
    char *abi;
    json_t *files;
    char **created; /* files and folders, in order, to take back on failure */
    size_t created_count;
} package;

/* Autoconf would expand these, even inside the package's name. */
static bool has_m4_word(const char *name)
{
    static const char *const macros[] = {"dnl-",         "m4_",      "_m4_",     "__",
                                         "changequote-", "divert-",  "divnum-",  "sysval-",
                                         "undivert-",    "traceon-", "traceoff-"};
    char *words = text_format("-%s-", name);
    bool found = false;
    for (const char *dash = words; dash; dash = strchr(dash + 1, '-'))
        for (size_t index = 0; index < DP_COUNT_OF(macros); index++)
            found |= strncasecmp(dash + 1, macros[index], strlen(macros[index])) == 0;
    free(words);
    return found;
}

/* The rule that `name` breaks, or NULL. */
static const char *broken_rule(const char *name)
{
    const size_t length = strlen(name);
    if (length == 0 || length > LONGEST_NAME ||
        name[strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-")])
        return "a name is 1 to 63 letters, digits, '_' or '-'";
    if (name[0] == '-')
        return "a name that starts with '-' would be read as an option";
    if (!strcasecmp(name, "auto") || !strcasecmp(name, "ref"))
        return "auto and ref are reserved";
    return has_m4_word(name) ? "Autoconf would read it as a macro" : NULL;
}

static char *respell(const char *name, char dash)
{
    char *spelling = text_format("%s", name);
    for (char *at = spelling; *at; at++) {
        if (*at >= 'A' && *at <= 'Z')
            *at += 'a' - 'A';
        else if (*at == '-')
            *at = dash;
    }
    return spelling;
}

static char *fill_in(const package *self, const char *template)
{
    const char *const fields[][2] = {
        {"%NAME%", self->name}, {"%SYMBOL%", self->symbol}, {"%ABI%", self->abi}};
    char *text = text_format("%s", template);
    for (size_t index = 0; index < DP_COUNT_OF(fields); index++) {
        for (const char *mark; (mark = strstr(text, fields[index][0]));) {
            char *filled = text_format("%.*s%s%s", (int)(mark - text), text, fields[index][1],
                                       mark + strlen(fields[index][0]));
            free(text);
            text = filled;
        }
    }
    return text;
}

static void note_created(package *self, const char *path)
{
    self->created =
        checked(realloc(self->created, (self->created_count + 1) * sizeof *self->created));
    self->created[self->created_count++] = text_format("%s", path);
}

/* Makes the folders on the way to the file `path`. */
static int make_parents(package *self, char *path)
{
    int status = EXIT_DONE;
    for (char *slash = path; !status && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(path, 0777) == 0)
            note_created(self, path);
        else if (errno != EEXIST)
            status = report("cannot create %s: %s", path, strerror(errno));
        *slash = '/';
    }
    return status;
}

static int write_new_file(package *self, const char *path, const char *text)
{
    FILE *file = fopen(path, "wx");
    if (!file)
        return report("cannot create %s: %s", path, strerror(errno));
    note_created(self, path);
    const bool written = fputs(text, file) != EOF;
    if (fclose(file) != 0 || !written)
        return report("cannot write %s: %s", path, strerror(errno));
    return EXIT_DONE;
}

static int add_file(package *self, const char *name, const char *text)
{
    char *path = text_format("%s/%s", self->folder, name);
    int status = make_parents(self, path);
    if (!status)
        status = write_new_file(self, path, text);
    json_array_append_new(self->files, json_string(name));
    free(path);
    return status;
}

static int check_vacant(const char *path)
{
    DIR *folder = opendir(path);
    if (!folder)
        return errno == ENOENT ? EXIT_DONE : report("cannot use %s: %s", path, strerror(errno));
    bool empty = true;
    for (const struct dirent *entry; empty && (entry = readdir(folder));)
        empty = !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..");
    closedir(folder);
    return empty ? EXIT_DONE : report("%s is not empty; name a new or an empty folder", path);
}

static int write_package(package *self)
{
    static const char prefix[] = "template/";
    int status = check_vacant(self->folder);
    for (const embedded_file *file = embedded_files; !status && file->path; file++) {
        if (strncmp(file->path, prefix, strlen(prefix)) != 0)
            continue;
        /* Under its real name, the template would be in force in devplug's own tree. */
        const char *name = file->path + strlen(prefix);
        char *text = fill_in(self, file->text);
        status = add_file(self, strcmp(name, "gitignore") != 0 ? name : ".gitignore", text);
        free(text);
    }
    /* configure's last resort in its search for the SDK. */
    char *devctl = realpath("/proc/self/exe", NULL);
    if (!status && devctl)
        status = add_file(self, ".devctl-path", devctl);
    free(devctl);
    return status;
}

static void print_result(const package *self, bool json)
{
    if (json) {
        print_json(json_pack("{ss so sO}", "name", self->name, "directory", text_json(self->folder),
                             "files", self->files));
        return;
    }
    char *folder = text_printable(self->folder);
    print("Created the plugin %s in %s. In that folder, build and test it with:\n\n"
          "  autoreconf -i && ./configure && make check\n\n"
          "Its README.md says what to do next.\n",
          self->name, folder);
    free(folder);
}

static int create_package(const invocation *call)
{
    const char *rule = broken_rule(call->operand);
    if (rule)
        return usage_error(call->command, "'%s' cannot name a plugin: %s", call->operand, rule);
    package self = {.folder = call->second_operand ? call->second_operand : call->operand};
    if (!*self.folder)
        return usage_error(call->command, "DIR is an empty string");
    self.name = respell(call->operand, '-');
    self.symbol = respell(call->operand, '_');
    self.abi = text_format("%d.%d", DP_ABI_MAJOR, DP_ABI_MINOR);
    self.files = checked(json_array());

    /* So that a limit on file sizes is a failed write, after which we can clean up. */
    signal(SIGXFSZ, SIG_IGN);
    const int status = write_package(&self);
    if (!status)
        print_result(&self, call->json);
    while (self.created_count > 0) {
        char *path = self.created[--self.created_count];
        if (status && remove(path) != 0)
            report("cannot remove %s: %s", path, strerror(errno));
        free(path);
    }
    free(self.created);
    json_decref(self.files);
    free(self.abi);
    free(self.symbol);
    free(self.name);
    return status;
}

const command new_command = {
    .name = "new",
    .operand = "NAME",
    .second_operand = "DIR",
    .summary = "a working plugin package to start from",
    .description =
        "Writes an Autotools package for the plugin NAME: a manifest, streams and events on a\n"
        "pretend driver, one kernel as a pattern, and a 'make check' that runs 'devctl test'.\n"
        "NAME is 1 to 63 letters, digits, '_' or '-'. DIR, by default NAME, must be new or "
        "empty.\n\n"
        "example: devctl new acme && cd acme && autoreconf -i && ./configure && make check",
    .run = create_package,
};
