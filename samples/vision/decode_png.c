#include "decoders.h"

#include <ctype.h>
#include <png.h>

static void give_up(png_structp state, const char *text)
{
    if (feof(png_get_io_ptr(state)))
        failure_set("the PNG file is cut short");
    else
        failure_set("cannot be read as PNG: %s", text);
    png_longjmp(state, 1);
}

/* Warnings are about chunks that do not hold pixels, such as colour profiles. */
static void ignore(png_structp state, const char *text)
{
    (void)state, (void)text;
}

/* ImageMagick keeps EXIF as text: three lines of heading, then hexadecimal digits. */
static void read_profile(char *text, orientation *found)
{
    uint8_t *data = (uint8_t *)text;
    size_t digits = 0;
    for (int lines = 0; *text; lines += *text++ == '\n') {
        const int letter = tolower((unsigned char)*text);
        if (lines < 3 || !isxdigit(letter))
            continue;
        const int digit = isdigit(letter) ? letter - '0' : letter - 'a' + 10;
        data[digits / 2] = (uint8_t)(data[digits / 2] << 4 | digit);
        digits++;
    }
    orientation_read_exif(found, data, digits / 2);
}

static void read_metadata(png_structp state, png_infop info, orientation *found)
{
    png_bytep exif;
    png_uint_32 bytes;
    png_textp texts;
    if (png_get_eXIf_1(state, info, &bytes, &exif))
        orientation_read_exif(found, exif, bytes);
    for (int i = 0, count = png_get_text(state, info, &texts, NULL); i < count; i++) {
        if (strcmp(texts[i].key, "XML:com.adobe.xmp") == 0)
            orientation_read_xmp(found, texts[i].text, strlen(texts[i].text));
        if (strcmp(texts[i].key, "Raw profile type exif") == 0)
            read_profile(texts[i].text, found);
    }
}

/* As for Pillow, the file may stop anywhere after the pixels. */
static bool read_ending(png_structp state, png_infop info)
{
    if (setjmp(png_jmpbuf(state)))
        return feof(png_get_io_ptr(state));
    png_read_end(state, info);
    return true;
}

static bool read_file(png_structp state, png_infop info, image *out_image, orientation *found)
{
    if (setjmp(png_jmpbuf(state)))
        return false;
    png_set_user_limits(state, PNG_UINT_31_MAX, PNG_UINT_31_MAX); /* image_create has the limit */
    png_read_info(state, info);
    if (!image_create(png_get_image_height(state, info), png_get_image_width(state, info),
                      out_image))
        return false;
    png_set_expand(state);
    png_set_strip_16(state);
    png_set_strip_alpha(state);
    png_set_gray_to_rgb(state);
    const int passes = png_set_interlace_handling(state);
    png_read_update_info(state, info);
    for (int64_t i = 0; i < passes * out_image->size[ROWS]; i++)
        png_read_row(state, image_pixel(out_image, i % out_image->size[ROWS], 0), NULL);
    if (!read_ending(state, info))
        return false;
    read_metadata(state, info, found);
    return true;
}

bool decode_png(FILE *file, image *out_image, orientation *found)
{
    png_structp state = png_create_read_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, ignore);
    png_infop info = png_create_info_struct(state);
    png_init_io(state, file);
    png_set_error_fn(state, NULL, give_up, ignore);
    const bool good = info ? read_file(state, info, out_image, found) : FAIL("libpng cannot start");
    png_destroy_read_struct(&state, &info, NULL);
    return good;
}
