#include "search.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

typedef struct search {
    dpi_manifests *found;
    uint32_t capacity;
    json_t *visited; /* the set of files and folders seen, by device and inode */
    json_t *winners; /* for each name, the path of its first manifest */
} search;

/* What dp_plugin_path_add was given. The list only grows, so it is read without a lock. */
typedef struct added_place {
    struct added_place *_Atomic next;
    char path[];
} added_place;

static added_place *_Atomic added_places;
static char own_folder[PATH_MAX];

/* At load time, because the loader's path may be relative to a directory that changes later. */
__attribute__((constructor)) static void locate_library(void)
{
    Dl_info library;
    char path[PATH_MAX];
    if (!dladdr(own_folder, &library) || !realpath(library.dli_fname, path))
        return;
    *strrchr(path, '/') = '\0';
    if (snprintf(own_folder, sizeof own_folder, "%s/devplug", path) >= (int)sizeof own_folder)
        own_folder[0] = '\0';
}

const char *dpi_own_folder(void)
{
    return own_folder;
}

dp_status dp_plugin_path_add(const char *path)
{
    if (!path)
        return dpi_null_argument();
    char real[PATH_MAX];
    if (!realpath(path, real))
        return dpi_error(DP_ERROR_NOT_FOUND, "cannot search %s for plugins: %m", path);
    const size_t bytes = strlen(real) + 1;
    added_place *place = calloc(1, sizeof *place + bytes);
    if (!place)
        return dpi_no_host_memory();
    memcpy(place->path, real, bytes);
    added_place *_Atomic *link = &added_places;
    for (added_place *next = NULL; !atomic_compare_exchange_strong(link, &next, place); next = NULL)
        link = &next->next;
    return DP_OK;
}

static bool is_disabled(const char *name)
{
    static const char separators[] = ",: ";
    const char *list = secure_getenv("DEVPLUG_DISABLE");
    while (list && *list) {
        const size_t length = strcspn(list, separators);
        if (length == strlen(name) && strncasecmp(list, name, length) == 0)
            return true;
        list += length + strspn(list + length, separators);
    }
    return false;
}

/* A broken manifest shadows nothing, so it costs its own entry only. */
static dp_status rank_manifest(search *state, dpi_manifest *manifest)
{
    if (is_disabled(manifest->name)) {
        dpi_error_set("left out by DEVPLUG_DISABLE");
        return dpi_manifest_reject(manifest, DP_PLUGIN_DISABLED);
    }
    if (!dpi_manifest_usable(manifest))
        return DP_OK;
    const json_t *winner = json_object_get(state->winners, manifest->name);
    if (winner) {
        dpi_error_set("shadowed by %s", json_string_value(winner));
        return dpi_manifest_reject(manifest, DP_PLUGIN_SHADOWED);
    }
    if (json_object_set_new(state->winners, manifest->name, json_string_nocheck(manifest->path)))
        return dpi_no_host_memory();
    return DP_OK;
}

static dp_status add_manifest(search *state, const char *path)
{
    dpi_manifests *found = state->found;
    if (found->count == state->capacity) {
        const uint32_t capacity = state->capacity ? 2 * state->capacity : 16;
        dpi_manifest *items = realloc(found->items, capacity * sizeof *items);
        if (!items)
            return dpi_no_host_memory();
        found->items = items;
        state->capacity = capacity;
    }
    dpi_manifest *manifest = &found->items[found->count++];
    const dp_status status = dpi_manifest_read(path, manifest);
    return status == DP_OK ? rank_manifest(state, manifest) : status;
}

static dp_status visit(search *state, const struct stat *file, bool *out_first)
{
    char key[40];
    snprintf(key, sizeof key, "%llx:%llx", (unsigned long long)file->st_dev,
             (unsigned long long)file->st_ino);
    *out_first = !json_object_get(state->visited, key);
    return json_object_set_new(state->visited, key, json_true()) ? dpi_no_host_memory() : DP_OK;
}

static dp_status add_folder_entry(search *state, const char *folder, const char *name)
{
    char *path = NULL;
    if (asprintf(&path, "%s/%s", folder, name) < 0)
        return dpi_no_host_memory();
    struct stat file;
    bool first = true;
    dp_status status = stat(path, &file) == 0 ? visit(state, &file, &first) : DP_OK;
    if (status == DP_OK && first)
        status = add_manifest(state, path);
    free(path);
    return status;
}

static int is_manifest_name(const struct dirent *entry)
{
    const char *ending = strrchr(entry->d_name, '.');
    return entry->d_name[0] != '.' && ending && strcmp(ending, ".json") == 0;
}

/* Not alphasort: which plugin wins must not depend on the locale. */
static int by_bytes(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static dp_status add_folder(search *state, const char *folder)
{
    struct dirent **entries = NULL;
    const int count = scandir(folder, &entries, is_manifest_name, by_bytes);
    if (count < 0 && errno == ENOMEM)
        return dpi_no_host_memory();
    if (count < 0)
        dpi_log(DP_LOG_WARN, "cannot search %s for plugins: %m", folder);
    dp_status status = DP_OK;
    for (int i = 0; i < count; i++) {
        if (status == DP_OK)
            status = add_folder_entry(state, folder, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return status;
}

/* A standard place may be absent; one that the user named may not. */
static dp_status add_place(search *state, const char *path, bool named_by_user)
{
    struct stat file;
    if (stat(path, &file) != 0) {
        dpi_log(named_by_user || errno != ENOENT ? DP_LOG_WARN : DP_LOG_DEBUG,
                "cannot search %s for plugins: %m", path);
        return DP_OK;
    }
    bool first = true;
    const dp_status status = visit(state, &file, &first);
    if (status != DP_OK || !first)
        return status;
    return S_ISDIR(file.st_mode) ? add_folder(state, path) : add_manifest(state, path);
}

static dp_status add_user_path(search *state)
{
    const char *setting = secure_getenv("DEVPLUG_PATH");
    char *list = strdup(setting ? setting : "");
    if (!list)
        return dpi_no_host_memory();
    dp_status status = DP_OK;
    char *rest = NULL;
    for (char *path = strtok_r(list, ":", &rest); path && status == DP_OK;
         path = strtok_r(NULL, ":", &rest))
        status = add_place(state, path, true);
    free(list);
    return status;
}

/* A relative value is ignored, as the XDG specification says: it would name the working directory.
 */
static dp_status add_data_home(search *state)
{
    const char *base = secure_getenv("XDG_DATA_HOME");
    const char *below = "devplug";
    if (!base || base[0] != '/') {
        base = secure_getenv("HOME");
        below = ".local/share/devplug";
    }
    char path[PATH_MAX];
    if (!base || base[0] != '/' || snprintf(path, sizeof path, "%s/%s", base, below) >= PATH_MAX)
        return DP_OK;
    return add_place(state, path, false);
}

dp_status dpi_search(dpi_manifests *out_manifests)
{
    *out_manifests = (dpi_manifests){0};
    search state = {.found = out_manifests, .visited = json_object(), .winners = json_object()};
    dp_status status = state.visited && state.winners ? DP_OK : dpi_no_host_memory();
    if (status == DP_OK)
        status = add_user_path(&state);
    for (added_place *place = added_places; place && status == DP_OK; place = place->next)
        status = add_place(&state, place->path, true);
    if (status == DP_OK)
        status = add_data_home(&state);
    if (status == DP_OK)
        status = add_place(&state, DP_SYSCONFDIR "/devplug", false);
    if (status == DP_OK && own_folder[0])
        status = add_place(&state, own_folder, false);
    json_decref(state.visited);
    json_decref(state.winners);
    if (status != DP_OK)
        dpi_manifests_release(out_manifests);
    return status;
}

void dpi_manifests_release(dpi_manifests *manifests)
{
    for (uint32_t i = 0; i < manifests->count; i++)
        dpi_manifest_release(&manifests->items[i]);
    free(manifests->items);
    *manifests = (dpi_manifests){0};
}

void dpi_manifests_pass_over(const dpi_manifests *manifests, const char *chooser)
{
    for (uint32_t i = 0; i < manifests->count; i++)
        if (manifests->items[i].status == DP_PLUGIN_ERROR)
            dpi_log(DP_LOG_WARN, "%s: passing over %s", chooser, manifests->items[i].reason);
}
