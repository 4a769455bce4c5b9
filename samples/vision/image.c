#include "decoders.h"
#include "input_file.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

/* Where Pillow, too, takes a file for a decompression bomb. */
enum { MAX_PIXELS = 178956970 };

bool image_create(int64_t rows, int64_t columns, image *out_image)
{
    if (rows > MAX_PIXELS / columns)
        return FAIL("%" PRId64 " x %" PRId64 " pixels are beyond the limit of %d", columns, rows,
                    MAX_PIXELS);
    uint8_t *memory = allocate(rows * columns, COLOURS);
    *out_image = (image){memory, memory, {rows, columns}, {columns * COLOURS, COLOURS}};
    return memory != NULL;
}

/* Each library checks the rest of its signature. */
static bool decode(FILE *file, image *out_image, orientation *found)
{
    const int first = ungetc(getc(file), file);
    if (first == EOF)
        return FAIL("%s", ferror(file) ? strerror(errno) : "is empty");
    if (first == 0xff)
        return decode_jpeg(file, out_image, found);
    return first == 0x89 ? decode_png(file, out_image, found) : FAIL("is neither JPEG nor PNG");
}

bool image_load(const char *path, image *out_image)
{
    input_file source;
    orientation found = {0};
    *out_image = (image){0};
    if (!input_file_open(path, &source))
        return false;
    FILE *file = fdopen(dup(source.descriptor), "rb");
    const bool good = file ? decode(file, out_image, &found) : FAIL("%s", strerror(errno));
    if (file)
        fclose(file);
    input_file_close(&source);
    if (!good) {
        free(out_image->memory);
        return FAIL("%s: %s", path, failure_message());
    }
    orientation_apply(found, out_image);
    return true;
}
