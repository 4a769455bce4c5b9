/* An input is a classifier's config.json, then its preprocessor_config.json. */
#include "target.h"

#include "vision/processor.h"

#include <math.h>
#include <stdlib.h>

const char fuzz_name[] = "vision-config";

/* Larger pictures are right too, but slow. */
enum { SMALL_SIDE = 48 };

static bool is_small(const processor *steps)
{
    bool small = steps->shortest_edge <= SMALL_SIDE;
    for (int axis = 0; axis < AXES; axis++)
        small &= steps->size[axis] <= SMALL_SIDE && steps->crops[0][axis] <= SMALL_SIDE &&
                 steps->crops[1][axis] <= SMALL_SIDE;
    return small;
}

static void process_picture(const processor *steps, int64_t rows, int64_t columns)
{
    image picture;
    dp_tensor pixels;
    REQUIRE(image_create(rows, columns, &picture));
    if (processor_apply(steps, &picture, &pixels)) {
        REQUIRE(dp_tensor_count(&pixels) > 0 && pixels.shape[AXES] == steps->channels);
        free(pixels.data);
    }
    free(picture.memory);
}

static void check_processor(const processor *steps)
{
    for (int64_t channel = 0; channel < steps->channels; channel++)
        REQUIRE(isfinite(steps->levels[channel][0]) && isfinite(steps->levels[channel][UINT8_MAX]));
    if (is_small(steps)) {
        process_picture(steps, 1, 2);
        process_picture(steps, 13, 9);
    }
}

bool fuzz_one(fuzz_input input)
{
    fuzz_write("config.json", fuzz_take_part(&input));
    fuzz_write("preprocessor_config.json", input);
    model_config config;
    processor steps;
    const bool loaded =
        config_load(fuzz_folder(), 0, &config) && processor_load(fuzz_folder(), &config, &steps);
    if (loaded) {
        REQUIRE(config.classes > 0 && config_label(&config, config.classes - 1));
        REQUIRE(config.family != FAMILY_VIT || config.vit.head_size > 0);
        check_processor(&steps);
    } else {
        REQUIRE(strstr(failure_message(), "config.json"));
    }
    config_release(&config);
    return loaded;
}
