#include "embedded.h"
#include "manual.h"
#include "output.h"

static void print_grammar(const command *self)
{
    print("    %s) echo '%s %s;", self->name, self->operand ? self->operand : "",
          self->second_operand ? self->second_operand : "");
    for (int index = 0; index < COMMAND_ALL_OPTIONS; index++) {
        const command_option *option = command_option_at(self, index);
        if (option->letter)
            print(" -%c:%s", option->letter, option->value ? option->value : "");
        if (option->name)
            print(" --%s:%s", option->name, option->value ? option->value : "");
    }
    print("' ;;\n");
}

void completion_print(const command *const *commands, size_t count)
{
    for (const embedded_file *file = embedded_files; file->path; file++)
        if (!strcmp(file->path, "completion.bash"))
            print("%s", file->text);
    print("\n_devctl_grammar() {\n    case $1 in\n    '') echo");
    for (size_t index = 0; index < count; index++)
        print(" %s", commands[index]->name);
    print(" ;;\n");
    for (size_t index = 0; index < count; index++)
        print_grammar(commands[index]);
    print("    esac\n}\n");
}
