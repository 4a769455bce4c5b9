/* nms, on sorted boxes, in rounds that keep the scratch memory linear. `compare` spreads a round's
 * pairs over the device, and one block of `settle` then chooses among its boxes. */
#include "number.h"

#include "vision_args.h"

#define TILE_WORDS (GPU_BLOCK / 32)

typedef struct nms_box {
    float left, top, right, bottom;
    int64_t category;
    float area;
    uint32_t reserved;
} nms_box;

/* A product that no compiler fuses with a later sum. */
GPU_FUNCTION float rounded_product(float a, float b)
{
    return gpu_fma(a, b, 0.0f);
}

GPU_FUNCTION nms_box read_box(const gpu_nms_args *args, int64_t index)
{
    const uint64_t start = args->boxes.address + index * args->boxes.strides[0];
    const gpu_operand *categories = &args->categories;
    nms_box box;
    box.left = read_float(args->boxes.dtype, start);
    box.top = read_float(args->boxes.dtype, start + args->boxes.strides[1]);
    box.right = read_float(args->boxes.dtype, start + 2 * args->boxes.strides[1]);
    box.bottom = read_float(args->boxes.dtype, start + 3 * args->boxes.strides[1]);
    box.category =
        categories->address
            ? read_integer(categories->dtype, categories->address + index * categories->strides[0])
            : 0;
    box.area = rounded_product(box.right - box.left, box.bottom - box.top);
    box.reserved = 0;
    return box;
}

GPU_FUNCTION int clash(nms_box a, nms_box b, float threshold)
{
    const float width = gpu_max(gpu_min(a.right, b.right) - gpu_max(a.left, b.left), 0.0f);
    const float height = gpu_max(gpu_min(a.bottom, b.bottom) - gpu_max(a.top, b.top), 0.0f);
    const float both = rounded_product(width, height);
    return both > 0.0f && a.category == b.category && both / (a.area + b.area - both) > threshold;
}

GPU_FUNCTION int64_t sorted_index(const gpu_nms_args *args, int64_t rank)
{
    return GPU_AT(int64_t, args->order + smaller(rank, args->end - 1) * 8);
}

GPU_FUNCTION uint64_t kept_at(const gpu_nms_args *args, int64_t place)
{
    return args->indices.address + place * args->indices.strides[0];
}

GPU_FUNCTION uint64_t clashes_at(const gpu_nms_args *args, uint32_t word, uint32_t box)
{
    return args->clashes + (word * args->tiles * GPU_BLOCK + box) * 4;
}

/* Marks which of 32 rivals of the round come before the thread's box and clash with it. */
GPU_FUNCTION void meet_rivals(const gpu_nms_args *args, GPU_SHARED nms_box *rivals, uint32_t box,
                              uint32_t word)
{
    const nms_box own = read_box(args, sorted_index(args, args->first + box));
    if (gpu_thread() < 32)
        rivals[gpu_thread()] =
            read_box(args, sorted_index(args, args->first + 32 * word + gpu_thread()));
    gpu_barrier();
    uint32_t bits = 0;
    for (uint32_t i = 0; i < 32 && 32 * word + i < box; i++)
        bits |= (uint32_t)clash(rivals[i], own, args->threshold) << i;
    GPU_AT(uint32_t, clashes_at(args, word, box)) = bits;
}

GPU_FUNCTION void meet_kept(const gpu_nms_args *args, GPU_SHARED nms_box *rivals, uint32_t box,
                            uint32_t share)
{
    const nms_box own = read_box(args, sorted_index(args, args->first + box));
    const int64_t count = GPU_AT(int64_t, args->count);
    const int64_t end = count * (share + 1) / GPU_NMS_SHARES;
    int is_beaten = 0;
    for (int64_t first = count * share / GPU_NMS_SHARES; first < end; first += GPU_BLOCK) {
        const uint32_t held = (uint32_t)smaller(end - first, GPU_BLOCK);
        if (gpu_thread() < held)
            rivals[gpu_thread()] =
                read_box(args, GPU_AT(int64_t, kept_at(args, first + gpu_thread())));
        gpu_barrier();
        for (uint32_t i = 0; i < held && !is_beaten; i++)
            is_beaten = clash(rivals[i], own, args->threshold);
        gpu_barrier();
    }
    if (is_beaten)
        gpu_atomic_add32(args->beaten + box * 4, 1u);
}

/* A block has a tile of the round's boxes, and a word of their rivals or a share of the kept. */
GPU_FUNCTION void compare(const gpu_nms_args *args, GPU_SHARED float *shared, int form)
{
    const uint32_t job = gpu_block() / args->tiles, tile = gpu_block() % args->tiles;
    const uint32_t box = tile * GPU_BLOCK + gpu_thread(), words = args->tiles * TILE_WORDS;
    if (job >= words)
        meet_kept(args, (GPU_SHARED nms_box *)shared, box, job - words);
    else if (job / TILE_WORDS <= tile)
        meet_rivals(args, (GPU_SHARED nms_box *)shared, box, job);
}
GPU_ANY_ENTRY(compare, gpu_nms_args, sizeof(nms_box) / 4 * GPU_BLOCK, 40)

/* Leaves a bit for each thread in `words`, and a copy in `seen`. True if that changed. */
GPU_FUNCTION int vote(GPU_SHARED uint32_t *words, int truth, uint32_t *seen)
{
    const uint64_t lanes = gpu_ballot(truth);
    uint32_t changes = 0;
    if (gpu_thread() % 16 == 0)
        ((GPU_SHARED uint16_t *)words)[gpu_thread() / 16] =
            (uint16_t)(lanes >> gpu_thread() % GPU_LANES);
    gpu_barrier();
    GPU_UNROLL
    for (int i = 0; i < TILE_WORDS; i++) {
        changes |= seen[i] ^ words[i];
        seen[i] = words[i];
    }
    gpu_barrier();
    return changes != 0;
}

/* Whether the thread's box is kept; `seen` gets the whole tile's answers. All threads answer at
 * once from the others' last answers, until none changes. Each turn makes at least one more final,
 * since a box depends only on earlier ones, and a few turns are usual. */
GPU_FUNCTION int settle_tile(const gpu_nms_args *args, GPU_SHARED uint32_t *kept, uint32_t tile,
                             uint32_t *seen)
{
    const uint32_t box = tile * GPU_BLOCK + gpu_thread();
    uint32_t rivals[TILE_WORDS], lost = args->first + box >= args->end;
    GPU_UNROLL
    for (int i = 0; i < TILE_WORDS; i++)
        rivals[i] = GPU_AT(uint32_t, clashes_at(args, tile * TILE_WORDS + i, box));
    if (args->first)
        lost |= GPU_AT(uint32_t, args->beaten + box * 4);
    GPU_UNROLL_SOME
    for (uint32_t word = 0; word < tile * TILE_WORDS; word++)
        lost |= GPU_AT(uint32_t, clashes_at(args, word, box)) & kept[word];
    GPU_AT(uint32_t, args->beaten + box * 4) = 0;
    uint32_t loses = lost;
    while (vote(kept + tile * TILE_WORDS, !loses, seen)) {
        loses = lost;
        GPU_UNROLL
        for (int i = 0; i < TILE_WORDS; i++)
            loses |= rivals[i] & seen[i];
    }
    return !loses;
}

GPU_FUNCTION void settle(const gpu_nms_args *args, GPU_SHARED float *shared, int form)
{
    int64_t count = args->first ? GPU_AT(int64_t, args->count) : 0;
    for (uint32_t tile = 0; tile < args->tiles; tile++) {
        const int64_t index = sorted_index(args, args->first + tile * GPU_BLOCK + gpu_thread());
        uint32_t seen[TILE_WORDS] = {0};
        const int is_kept = settle_tile(args, (GPU_SHARED uint32_t *)shared, tile, seen);
        const uint32_t word = gpu_thread() / 32, earlier = (1u << gpu_thread() % 32) - 1;
        int64_t place = count;
        GPU_UNROLL
        for (uint32_t i = 0; i < TILE_WORDS; i++) {
            place += gpu_popcount((uint64_t)(seen[i] & (i < word ? ~0u : i == word ? earlier : 0)));
            count += gpu_popcount((uint64_t)seen[i]);
        }
        if (is_kept)
            GPU_AT(int64_t, kept_at(args, place)) = index;
    }
    if (gpu_thread() == 0)
        GPU_AT(int64_t, args->count) = count;
    for (int64_t i = count + gpu_thread(); args->end == args->total && i < args->total;
         i += GPU_BLOCK)
        GPU_AT(int64_t, kept_at(args, i)) = -1;
}
GPU_ANY_ENTRY(settle, gpu_nms_args, GPU_NMS_ROUND / 32, 128)
