#include "orientation.h"

enum { TIFF_HEADER_BYTES = 8, ENTRY_BYTES = 12, ORIENTATION_TAG = 0x112, TYPE_LONG = 4 };

static size_t tiff_number(const uint8_t *tiff, size_t offset, size_t bytes)
{
    size_t number = 0;
    for (size_t i = 0; i < bytes; i++)
        number = number << 8 | tiff[offset + (tiff[0] == 'M' ? i : bytes - 1 - i)];
    return number;
}

void orientation_read_exif(orientation *self, const uint8_t *data, size_t bytes)
{
    static const char prefix[] = "Exif\0";
    for (; bytes >= sizeof prefix && !memcmp(data, prefix, sizeof prefix); data += sizeof prefix)
        bytes -= sizeof prefix;
    if (self->exif || bytes < TIFF_HEADER_BYTES ||
        (memcmp(data, "II*\0", 4) != 0 && memcmp(data, "MM\0*", 4) != 0))
        return;
    const size_t directory = tiff_number(data, 4, 4);
    size_t left = directory <= bytes - 2 ? tiff_number(data, directory, 2) : 0;
    for (size_t at = directory + 2; left-- && at + ENTRY_BYTES <= bytes; at += ENTRY_BYTES) {
        const bool wide = tiff_number(data, at + 2, 2) == TYPE_LONG;
        if (tiff_number(data, at, 2) == ORIENTATION_TAG)
            self->exif = (int)tiff_number(data, at + 8, wide ? 4 : 2);
    }
}

void orientation_read_xmp(orientation *self, const char *text, size_t bytes)
{
    static const char *const forms[] = {"tiff:Orientation=\"", "tiff:Orientation>"};
    for (size_t i = 0; !self->xmp && i < DP_COUNT_OF(forms); i++) {
        const char *found = memmem(text, bytes, forms[i], strlen(forms[i]));
        if (found && found + strlen(forms[i]) < text + bytes)
            self->xmp = found[strlen(forms[i])] - '0';
    }
}

static void flip(image *picture, int axis)
{
    picture->corner += (picture->size[axis] - 1) * picture->steps[axis];
    picture->steps[axis] *= -1;
}

void orientation_apply(orientation self, image *picture)
{
    const int number = self.exif ? self.exif : self.xmp;
    const image stored = *picture;
    if (number < 1 || number > 8)
        return;
    for (int axis = 0; number > 4 && axis < AXES; axis++) {
        picture->size[axis] = stored.size[!axis];
        picture->steps[axis] = stored.steps[!axis];
    }
    if (number % 4 == 2 || number % 4 == 3)
        flip(picture, COLUMNS);
    if (number % 4 == 3 || number % 4 == 0)
        flip(picture, ROWS);
}
