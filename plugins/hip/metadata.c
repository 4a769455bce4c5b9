#include "metadata.h"

enum { METADATA_NOTE = 32 };

typedef enum item_kind { DAMAGED, NUMBER, TEXT, ARRAY, MAP } item_kind;

/* One value of the document. A number's own value, a text's bytes, an array's elements and a map's
 * pairs are its `count`. `rest` starts with what it holds. */
typedef struct item {
    item_kind kind;
    uint64_t count;
    gpu_bytes rest;
} item;

static gpu_bytes after(gpu_bytes bytes, uint64_t count)
{
    return count <= bytes.count ? (gpu_bytes){bytes.data + count, bytes.count - count}
                                : (gpu_bytes){0};
}

static item sized_item(item_kind kind, gpu_bytes rest, uint32_t width)
{
    uint64_t count = 0;
    if (rest.count < width)
        return (item){0};
    for (uint32_t i = 0; i < width; i++)
        count = count << 8 | (uint8_t)rest.data[i];
    return (item){kind, count, after(rest, width)};
}

/* Nil and the booleans pass for numbers. LLVM writes no floats, binaries or extensions. */
static item item_at(gpu_bytes bytes)
{
    if (bytes.count == 0)
        return (item){0};
    const uint8_t tag = (uint8_t)bytes.data[0];
    const gpu_bytes rest = after(bytes, 1);
    if (tag < 0x80 || tag >= 0xe0 || (tag >= 0xc0 && tag <= 0xc3))
        return (item){NUMBER, tag, rest};
    if (tag < 0xa0)
        return (item){tag < 0x90 ? MAP : ARRAY, tag & 0xf, rest};
    if (tag < 0xc0)
        return (item){TEXT, tag & 0x1f, rest};
    if (tag >= 0xcc && tag <= 0xd3)
        return sized_item(NUMBER, rest, 1 << (tag & 3));
    if (tag >= 0xd9 && tag <= 0xdb)
        return sized_item(TEXT, rest, 1 << (tag - 0xd9));
    if (tag >= 0xdc)
        return sized_item(tag < 0xde ? ARRAY : MAP, rest, 2 << (tag & 1));
    return (item){0};
}

/* The value that follows this one and all that it holds. */
static item next(item value)
{
    for (uint64_t left = 1; left > 0 && value.kind != DAMAGED; left--) {
        left += value.kind == ARRAY ? value.count : value.kind == MAP ? 2 * value.count : 0;
        value = item_at(after(value.rest, value.kind == TEXT ? value.count : 0));
    }
    return value;
}

static bool starts_with(item value, const char *text)
{
    return value.kind == TEXT && value.count >= strlen(text) &&
           gpu_bytes_start_with(value.rest, text);
}

static bool is_text(item value, const char *text)
{
    return starts_with(value, text) && value.count == strlen(text);
}

static item field(item map, const char *name)
{
    item key = item_at(map.rest);
    for (uint64_t i = 0; map.kind == MAP && key.kind != DAMAGED && i < map.count; i++) {
        if (is_text(key, name))
            return next(key);
        key = next(next(key));
    }
    return (item){0};
}

static uint64_t number(item map, const char *name)
{
    const item value = field(map, name);
    return value.kind == NUMBER ? value.count : 0;
}

static uint64_t padded(uint64_t bytes)
{
    return (bytes + 3) & ~UINT64_C(3);
}

static item document_among(gpu_bytes notes)
{
    Elf64_Nhdr note;
    while (gpu_bytes_read(notes, 0, sizeof note, &note)) {
        const gpu_bytes name = after(notes, sizeof note);
        const gpu_bytes contents = after(name, padded(note.n_namesz));
        if (note.n_type == METADATA_NOTE && gpu_bytes_start_with(name, "AMDGPU"))
            return item_at(contents);
        notes = after(contents, padded(note.n_descsz));
    }
    return (item){0};
}

static item find_document(gpu_bytes code)
{
    Elf64_Ehdr header;
    Elf64_Shdr section;
    item document = {0};
    if (!gpu_bytes_read(code, 0, sizeof header, &header))
        return document;
    for (uint32_t i = 0; i < header.e_shnum && document.kind == DAMAGED; i++) {
        gpu_bytes notes;
        if (gpu_elf_section(code, &header, i, &section) && section.sh_type == SHT_NOTE &&
            gpu_bytes_part(code, section.sh_offset, section.sh_size, &notes))
            document = document_among(notes);
    }
    return document;
}

static bool read_kernel(item kernel, hip_kernel_facts *facts)
{
    *facts = (hip_kernel_facts){.lanes = number(kernel, ".wavefront_size"),
                                .threads = number(kernel, ".max_flat_workgroup_size"),
                                .shared_bytes = number(kernel, ".group_segment_fixed_size")};
    const item list = field(kernel, ".args");
    item arg = item_at(list.rest);
    for (uint64_t i = 0; list.kind == ARRAY && i < list.count; i++, arg = next(arg)) {
        if (arg.kind != MAP)
            return false;
        if (starts_with(field(arg, ".value_kind"), "hidden_"))
            continue;
        if (facts->parameters.count < DP_MAX_ARGS)
            facts->offsets[facts->parameters.count] = number(arg, ".offset");
        gpu_add_parameter(&facts->parameters, number(arg, ".size"));
    }
    return true;
}

bool hip_read_kernel_facts(gpu_bytes code, const char *name, hip_kernel_facts *out_facts)
{
    const item list = field(find_document(code), "amdhsa.kernels");
    item kernel = item_at(list.rest);
    for (uint64_t i = 0; list.kind == ARRAY && kernel.kind == MAP && i < list.count; i++) {
        if (is_text(field(kernel, ".name"), name))
            return read_kernel(kernel, out_facts);
        kernel = next(kernel);
    }
    return false;
}
