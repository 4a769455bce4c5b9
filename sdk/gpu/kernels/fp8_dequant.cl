/* fp8_dequant, bound by memory. A team of 8 threads takes 128 columns of a few rows. A thread
 * writes whole packs, and reads the codes of all of them first. */
#include "fp8_blocks.h"

GPU_FUNCTION void write_decoded(const gpu_fp8_args *args, int form, uint64_t address,
                                gpu_words codes, float scale)
{
    float values[GPU_MAX_WIDTH];
    GPU_UNROLL
    for (int i = 0; i < width_of(form); i++)
        values[i] = from_e4m3_pair((uint32_t)element_of(2, codes, i / 2), i % 2) * scale;
    store_at(form, &args->wide, address, values);
}

GPU_FUNCTION void dequant(const gpu_fp8_args *args, GPU_SHARED float *shared, int form)
{
    const fp8_band band = band_of_team(args, GPU_DEQUANT_ROWS);
    const int64_t scale_step = args->row_shift ? 0 : args->scales.row_stride;
    gpu_words codes[GPU_DEQUANT_ROWS][FP8_MOST_PACKS];
    float scales[GPU_DEQUANT_ROWS];
    GPU_UNROLL
    for (int row = 0; row < GPU_DEQUANT_ROWS; row++) {
        GPU_UNROLL
        for (int pack = 0; pack < packs_in_share(form); pack++)
            codes[row][pack] = read_item_if(band_has_pack(form, band, row, pack), width_of(form),
                                            band_pack(form, 1, &args->q, band, row, pack));
        scales[row] =
            row < band.rows ? GPU_AT(float, band_scale(args, band, 0) + row * scale_step) : 0.0f;
    }
    GPU_UNROLL
    for (int row = 0; row < GPU_DEQUANT_ROWS; row++) {
        GPU_UNROLL
        for (int pack = 0; pack < packs_in_share(form); pack++)
            if (band_has_pack(form, band, row, pack))
                write_decoded(args, form,
                              band_pack(form, bytes_of(form), &args->wide, band, row, pack),
                              codes[row][pack], scales[row]);
    }
}
FP8_ENTRIES(dequant, 1, 48, 64)

/* At any strides, with a team for each block of 1x128. */
GPU_FUNCTION void dequant_elements(const gpu_fp8_args *args, GPU_SHARED float *shared, int form)
{
    const fp8_band band = band_of_team(args, 1);
    if (band.rows == 0)
        return;
    const float scale = GPU_AT(float, band_scale(args, band, 0));
    GPU_NO_UNROLL
    for (int column = column_of_pack(form, 0); column < band.columns; column += GPU_FP8_TEAM)
        write_decoded(args, form, band_element(&args->wide, band, 0, column),
                      read_item(1, band_element(&args->q, band, 0, column)), scale);
}
GPU_ENTRY(dequant_any, dequant_elements, gpu_fp8_args, 1, 32, GPU_ANY)
