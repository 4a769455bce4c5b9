/* An operator's arguments as the command line names and spells them. */
#ifndef DEVCTL_SCHEMA_H
#define DEVCTL_SCHEMA_H

#include <case.h>

/* An input is any tensor that is read, in-place ones too. */
typedef enum argument_role { ROLE_INPUT, ROLE_ATTRIBUTE, ROLE_OUTPUT } argument_role;

argument_role schema_role(const dp_arg_def *argument);

/* The index of the argument of that role whose name is the first `length` bytes of `name`, or -1.
 */
int schema_find(const dp_op_def *op, argument_role role, const char *name, size_t length);

/* The first required argument of that role that `args` leaves out, or NULL. */
const dp_arg_def *schema_missing(const dp_op_def *op, argument_role role, const dp_value *args);

/* "x, weight (optional)", or "none". The caller frees it. */
char *schema_names(const dp_op_def *op, argument_role role);

/* "a number", "one of half, interleaved". The caller frees it. */
char *schema_expected(const dp_arg_def *attribute);

/* The caller frees out_value->as.integers of a list, whatever the result. */
bool schema_parse(const dp_arg_def *attribute, const char *text, dp_value *out_value);

#endif
