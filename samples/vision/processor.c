#include "processor.h"

#include "tensors.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* From this size on, ConvNeXt's processor squeezes a picture and crops nothing. */
enum { CONVNEXT_WARPING_SIZE = 384 };

static const char *const unset_keys[] = {"do_pad", "auto_map", NULL};

/* ResNets come with ConvNeXt's processor. A name may end in ImageProcessor or FeatureExtractor. */
static bool read_type(const json_t *root, const model_config *config, bool *out_convnext)
{
    const char *key =
        field(root, "image_processor_type") ? "image_processor_type" : "feature_extractor_type";
    const char *name = config->family == FAMILY_VIT ? "ViTImage" : "ConvNext";
    if (!field_string(root, key, &name))
        return false;
    *out_convnext = strstr(name, "ConvNext") == name;
    return *out_convnext || strstr(name, "ViTImage") == name ||
           strstr(name, "ViTFeature") == name ||
           REFUSE(root, key, "ConvNextImageProcessor, ViTImageProcessor");
}

/* One number, a list of two, or an object with a height and a width. */
static bool read_rectangle(const json_t *root, const char *key, int64_t size[AXES])
{
    const json_t *sides = field(root, key);
    if (!json_is_object(sides))
        return field_sizes(root, key, MAX_SIDE, AXES, size);
    if (!field(sides, "height") || !field(sides, "width"))
        return REFUSE(root, key, "a number, or a height and a width");
    return field_size(sides, "height", MAX_SIDE, &size[ROWS]) &&
           field_size(sides, "width", MAX_SIDE, &size[COLUMNS]);
}

static bool read_vit_size(const json_t *root, processor *self)
{
    const json_t *size = field(root, "size");
    if (field(size, "shortest_edge"))
        return field_size(size, "shortest_edge", MAX_SIDE, &self->shortest_edge);
    self->size[ROWS] = self->size[COLUMNS] = 224;
    return read_rectangle(root, "size", self->size);
}

static bool read_convnext_size(const json_t *root, processor *self)
{
    const json_t *size = field(root, "size");
    const bool named = field(size, "shortest_edge") != NULL;
    int64_t edge = CONVNEXT_WARPING_SIZE;
    double share = 0.875;
    if (!field_size(named ? size : root, named ? "shortest_edge" : "size", MAX_SIDE, &edge) ||
        !field_positive(root, "crop_pct", &share))
        return false;
    if (edge >= CONVNEXT_WARPING_SIZE) {
        self->size[ROWS] = self->size[COLUMNS] = edge;
        return true;
    }
    if ((double)edge / share < 1 || (double)edge / share > MAX_SIDE)
        return FAIL("size divided by crop_pct must be from 1 to %d", MAX_SIDE);
    self->shortest_edge = (int64_t)((double)edge / share);
    self->crops[0][ROWS] = self->crops[0][COLUMNS] = edge;
    return true;
}

static bool read_resizing(const json_t *root, bool convnext, processor *self)
{
    int64_t kind = convnext ? FILTER_BICUBIC : FILTER_BILINEAR;
    if (!field_size(root, "resample", FILTER_BICUBIC, &kind))
        return REFUSE(root, "resample", "1 (Lanczos), 2 (bilinear), 3 (bicubic)");
    if (field(field(root, "size"), "longest_edge"))
        return REFUSE(root, "size", NULL);
    self->kind = (filter)kind;
    return convnext ? read_convnext_size(root, self) : read_vit_size(root, self);
}

static bool read_statistic(const json_t *root, const char *key, int64_t channels, int64_t channel,
                           float *out_value)
{
    const json_t *all = field(root, key);
    const json_t *one =
        json_array_size(all) == (size_t)channels ? json_array_get(all, channel) : all;
    *out_value = all ? (float)json_number_value(one) : 0.5F;
    return !all || json_is_number(one) ||
           FAIL("%s must be a number, or a list of %" PRId64, key, channels);
}

/* To transformers a step of null is off, and only one that is absent takes its default. */
static bool read_step(const json_t *root, const char *key, bool *is_on)
{
    if (json_is_null(json_object_get(root, key)))
        *is_on = false;
    return field_bool(root, key, is_on);
}

static bool read_levels(const json_t *root, processor *self)
{
    bool rescaled = true, normalized = true;
    double factor = 1.0 / UINT8_MAX;
    if (!read_step(root, "do_rescale", &rescaled) ||
        !read_step(root, "do_normalize", &normalized) ||
        !field_positive(root, "rescale_factor", &factor))
        return false;
    for (int64_t channel = 0; channel < self->channels; channel++) {
        float mean = 0, deviation = 1;
        if (normalized && (!read_statistic(root, "image_mean", self->channels, channel, &mean) ||
                           !read_statistic(root, "image_std", self->channels, channel, &deviation)))
            return false;
        if (deviation == 0)
            return FAIL("image_std may not be 0");
        for (int level = 0; level <= UINT8_MAX; level++)
            self->levels[channel][level] =
                ((float)(rescaled ? level * factor : level) - mean) / deviation;
        if (!isfinite(self->levels[channel][0]) || !isfinite(self->levels[channel][UINT8_MAX]))
            return FAIL("rescale_factor, image_mean and image_std give pixels beyond f32");
    }
    return true;
}

static bool read_processor(const json_t *root, const model_config *config, processor *self)
{
    bool convnext, resized = true, cropped = false;
    return read_type(root, config, &convnext) && fields_unset(root, unset_keys) &&
           read_step(root, "do_resize", &resized) && field_bool(root, "do_center_crop", &cropped) &&
           (!resized || read_resizing(root, convnext, self)) &&
           (!cropped || field(root, "crop_size") || FAIL("do_center_crop needs a crop_size")) &&
           (!cropped || read_rectangle(root, "crop_size", self->crops[1])) &&
           read_levels(root, self);
}

bool processor_load(const char *folder, const model_config *config, processor *out_processor)
{
    char path[PATH_MAX];
    *out_processor = (processor){.kind = FILTER_BILINEAR, .channels = config->channels};
    if (!folder_has(folder, "preprocessor_config.json", path))
        return FAIL("%s: has no preprocessor_config.json", folder);
    json_t *root = input_file_load_json(path, MAX_CONFIG_MIB);
    const bool good = root && (read_processor(root, config, out_processor) ||
                               FAIL("%s: %s", path, failure_message()));
    json_decref(root);
    return good;
}

/* Where the resized picture lands on one axis of the input. */
typedef struct placement {
    int64_t side;   /* of the input */
    int64_t margin; /* the black before the picture */
} placement;

static placement place(const processor *self, const image *picture, int axis, extent *out_kept)
{
    const int64_t shortest = smaller(picture->size[ROWS], picture->size[COLUMNS]);
    const int64_t length = self->size[axis] ? self->size[axis]
                           : self->shortest_edge
                               ? self->shortest_edge * picture->size[axis] / shortest
                               : picture->size[axis];
    int64_t side = length, start = 0, first = 0, end = length;
    for (size_t i = 0; i < DP_COUNT_OF(self->crops); i++) {
        const int64_t crop = self->crops[i][axis] ? self->crops[i][axis] : side;
        start += (int64_t)floor((double)(side - crop) / 2);
        side = crop;
        first = larger(first, start);
        end = smaller(end, start + side);
    }
    *out_kept = (extent){length, first, end - first};
    return (placement){side, first - start};
}

/* ITU-R 601 luma in Pillow's fixed point, which leaves grey as it is. */
static void make_grey(const image *picture)
{
    for (int64_t row = 0; row < picture->size[ROWS]; row++) {
        for (int64_t column = 0; column < picture->size[COLUMNS]; column++) {
            uint8_t *pixel = image_pixel(picture, row, column);
            const int luma = pixel[0] * 19595 + pixel[1] * 38470 + pixel[2] * 7471;
            memset(pixel, (luma + 0x8000) >> 16, COLOURS);
        }
    }
}

static void fill(const processor *self, const image *kept, const placement at[AXES], float *values)
{
    static const uint8_t black[COLOURS];
    for (int64_t row = -at[ROWS].margin; row < at[ROWS].side - at[ROWS].margin; row++) {
        for (int64_t i = 0; i < at[COLUMNS].side; i++) {
            const int64_t column = i - at[COLUMNS].margin;
            const bool inside =
                row >= 0 && row < kept->size[ROWS] && column >= 0 && column < kept->size[COLUMNS];
            const uint8_t *pixel = inside ? image_pixel(kept, row, column) : black;
            for (int64_t channel = 0; channel < self->channels; channel++)
                *values++ = self->levels[channel][pixel[channel]];
        }
    }
}

bool processor_apply(const processor *self, const image *picture, dp_tensor *out_pixels)
{
    extent extents[AXES];
    const placement at[AXES] = {place(self, picture, ROWS, &extents[ROWS]),
                                place(self, picture, COLUMNS, &extents[COLUMNS])};
    const int64_t rows = at[ROWS].side, columns = at[COLUMNS].side;
    image kept = {0};
    if (larger(rows, columns) > MAX_SIDE)
        return FAIL("the model's input would be %" PRId64 " x %" PRId64
                    ", but a side may be at most %d",
                    columns, rows, MAX_SIDE);
    if (smaller(extents[ROWS].count, extents[COLUMNS].count) < 1)
        return FAIL("nothing of it is left after cropping");
    if (self->channels == 1)
        make_grey(picture);
    if (!resize(picture, self->kind, extents, &kept))
        return false;
    float *values = allocate(rows * columns * self->channels, sizeof *values);
    if (values)
        fill(self, &kept, at, values);
    free(kept.memory);
    *out_pixels = dp_tensor_make(values, DP_F32, SHAPE(rows, columns, self->channels));
    return values != NULL;
}
