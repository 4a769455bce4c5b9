#include "pinned.h"

#include "device.h"

#include <stdlib.h>

enum { WORDS_PER_PAGE = 64 };

typedef struct dpi_word_page {
    struct dpi_word_page *next;
    void *words;
    uint64_t taken; /* a bit for each word */
} word_page;

static dp_status pin(dp_device *device, uint64_t bytes, void **out_memory)
{
    return dpi_plugin_result(device, device->calls.pinned_alloc(device->context, bytes, out_memory),
                             "allocating pinned memory");
}

static dp_status unpin(dp_device *device, void *memory)
{
    const dp_status status = dpi_plugin_result(
        device, device->calls.pinned_free(device->context, memory), "freeing pinned memory");
    return status == DP_ERROR_DEVICE_LOST ? DP_OK : status;
}

void dpi_pinned_init(dpi_pinned *pinned)
{
    pthread_mutex_init(&pinned->lock, NULL);
}

void dpi_pinned_release(dp_device *device)
{
    for (word_page *page = device->pinned.pages, *next; page; page = next) {
        next = page->next;
        if (unpin(device, page->words) != DP_OK)
            dpi_log(DP_LOG_ERROR, "%s", dp_last_error());
        free(page);
    }
    dpi_table_drain(&device->pinned.blocks);
    pthread_mutex_destroy(&device->pinned.lock);
}

static dp_status add_page(dp_device *device, word_page **out_page)
{
    word_page *page = calloc(1, sizeof *page);
    if (!page)
        return dpi_no_host_memory();
    const dp_status status = pin(device, WORDS_PER_PAGE * sizeof(uint64_t), &page->words);
    if (status != DP_OK) {
        free(page);
        return status;
    }
    page->next = device->pinned.pages;
    *out_page = device->pinned.pages = page;
    return DP_OK;
}

dp_status dpi_status_word_take(dp_device *device, volatile uint64_t **out_word)
{
    pthread_mutex_lock(&device->pinned.lock);
    word_page *page = device->pinned.pages;
    while (page && page->taken == UINT64_MAX)
        page = page->next;
    const dp_status status = page ? DP_OK : add_page(device, &page);
    if (status == DP_OK) {
        const int slot = __builtin_ctzll(~page->taken);
        page->taken |= UINT64_C(1) << slot;
        *out_word = (uint64_t *)page->words + slot;
        **out_word = 0;
    }
    pthread_mutex_unlock(&device->pinned.lock);
    return status;
}

void dpi_status_word_return(dp_device *device, volatile uint64_t *word)
{
    pthread_mutex_lock(&device->pinned.lock);
    for (word_page *page = device->pinned.pages; page; page = page->next) {
        const uintptr_t slot = ((uintptr_t)word - (uintptr_t)page->words) / sizeof *word;
        if (slot < WORDS_PER_PAGE)
            page->taken &= ~(UINT64_C(1) << slot);
    }
    pthread_mutex_unlock(&device->pinned.lock);
}

static dp_status announce(dp_device *device, void *memory, uint64_t bytes)
{
    const dp_status status =
        DPI_TELL(device->layers, DPI_MEMORY_PINNED, device, .memory = memory, .bytes = bytes);
    if (status != DP_OK && unpin(device, memory) != DP_OK)
        dpi_log(DP_LOG_ERROR, "%s", dp_last_error());
    return status;
}

dp_status dp_pinned_alloc(dp_device *device, uint64_t bytes, void **out_memory)
{
    if (!device || !out_memory)
        return dpi_null_argument();
    *out_memory = NULL;
    dp_status status = dpi_device_check(device);
    if (status != DP_OK || bytes == 0)
        return status;
    dpi_node *block = malloc(sizeof *block);
    if (!block)
        return dpi_no_host_memory();
    void *memory = NULL;
    status = pin(device, bytes, &memory);
    if (status == DP_OK)
        status = announce(device, memory, bytes);
    if (status != DP_OK) {
        free(block);
        return status;
    }
    block->key = (uintptr_t)memory;
    pthread_mutex_lock(&device->pinned.lock);
    dpi_table_insert(&device->pinned.blocks, block);
    pthread_mutex_unlock(&device->pinned.lock);
    dpi_device_retain(device);
    *out_memory = memory;
    return DP_OK;
}

dp_status dp_pinned_free(dp_device *device, void *memory)
{
    if (!memory)
        return DP_OK;
    if (!device)
        return dpi_null_argument();
    if (dpi_device_is_inherited(device))
        return DP_OK;
    const dp_status allowed =
        DPI_TELL(device->layers, DPI_MEMORY_UNPINNING, device, .memory = memory);
    if (allowed != DP_OK)
        return allowed;
    pthread_mutex_lock(&device->pinned.lock);
    dpi_node *block = dpi_table_find(&device->pinned.blocks, (uintptr_t)memory);
    if (block)
        dpi_table_remove(&device->pinned.blocks, block);
    pthread_mutex_unlock(&device->pinned.lock);
    if (!block)
        return dpi_invalid("%s: %p is not from dp_pinned_alloc on this device, or is freed already",
                           device->id, memory);
    free(block);
    const dp_status status = unpin(device, memory);
    dp_device_close(device);
    return status;
}
