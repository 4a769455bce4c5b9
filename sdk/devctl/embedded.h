/* Text files that are compiled into devctl, so that it needs none at run time. */
#ifndef DEVCTL_EMBEDDED_H
#define DEVCTL_EMBEDDED_H

typedef struct embedded_file {
    const char *path; /* from devctl's source folder */
    const char *text;
} embedded_file;

/* Ended by a NULL path. embed.sh prints it. */
extern const embedded_file embedded_files[];

#endif
