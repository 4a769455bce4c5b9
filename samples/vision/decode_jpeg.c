#include "decoders.h"

#include <jpeglib.h>

#include <jerror.h>
#include <setjmp.h>

/* Each scan of a progressive file passes over the whole picture. Encoders write about ten. */
enum { MAX_SCANS = 500 };
enum { METADATA_MARKER = JPEG_APP0 + 1, INKS = 4 };

typedef struct decoder {
    struct jpeg_decompress_struct state;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
} decoder;

static void give_up(j_common_ptr state)
{
    char text[JMSG_LENGTH_MAX];
    state->err->format_message(state, text);
    if (state->err->msg_code == JWRN_JPEG_EOF)
        failure_set("the JPEG file is cut short");
    else
        failure_set("cannot be read as JPEG: %s", text);
    longjmp(((decoder *)state)->escape, 1);
}

/* Where data is missing or damaged, libjpeg only warns, and makes pixels up. */
static void judge_message(j_common_ptr state, int level)
{
    const int code = state->err->msg_code;
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR &&
        code != JWRN_ADOBE_XFORM && code != JWRN_NOT_SEQUENTIAL)
        give_up(state);
}

static void count_scans(j_common_ptr state)
{
    decoder *self = (decoder *)state;
    if (self->state.input_scan_number > MAX_SCANS) {
        failure_set("has more than the limit of %d scans", MAX_SCANS);
        longjmp(self->escape, 1);
    }
}

/* Inks are stored inverted, as Adobe's programs write them. */
static void mix_inks(const uint8_t *inks, int64_t count, uint8_t *pixels)
{
    for (; count--; inks += INKS)
        for (int colour = 0; colour < COLOURS; colour++)
            *pixels++ = (uint8_t)((inks[colour] * inks[INKS - 1] + 127) / 255);
}

static bool read_pixels(j_decompress_ptr state, image *out_image)
{
    const bool inked = state->num_components == INKS;
    if (!image_create(state->image_height, state->image_width, out_image))
        return false;
    state->out_color_space = inked ? JCS_CMYK : JCS_RGB;
    jpeg_start_decompress(state);
    JSAMPARRAY inks =
        state->mem->alloc_sarray((j_common_ptr)state, JPOOL_IMAGE, state->output_width * INKS, 1);
    while (state->output_scanline < state->output_height) {
        JSAMPROW row = image_pixel(out_image, state->output_scanline, 0);
        jpeg_read_scanlines(state, inked ? inks : &row, 1);
        if (inked)
            mix_inks(*inks, state->output_width, row);
    }
    return true;
}

static bool read_file(decoder *self, FILE *file, image *out_image, orientation *found)
{
    j_decompress_ptr state = &self->state;
    if (setjmp(self->escape))
        return false;
    jpeg_create_decompress(state);
    state->progress = &self->progress;
    jpeg_stdio_src(state, file);
    jpeg_save_markers(state, METADATA_MARKER, UINT16_MAX);
    jpeg_read_header(state, TRUE);
    for (jpeg_saved_marker_ptr marker = state->marker_list; marker; marker = marker->next) {
        orientation_read_exif(found, marker->data, marker->data_length);
        orientation_read_xmp(found, (const char *)marker->data, marker->data_length);
    }
    return read_pixels(state, out_image);
}

bool decode_jpeg(FILE *file, image *out_image, orientation *found)
{
    decoder self = {.progress.progress_monitor = count_scans};
    self.state.err = jpeg_std_error(&self.errors);
    self.errors.error_exit = give_up;
    self.errors.emit_message = judge_message;
    const bool good = read_file(&self, file, out_image, found);
    jpeg_destroy_decompress(&self.state);
    return good;
}
