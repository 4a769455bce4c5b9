#include "signals.h"

#include <stdlib.h>

enum { BLOCK_SIGNALS = 128 };

typedef struct signal_block {
    struct signal_block *next;
    ze_event_pool_handle_t handle;
    void *ticks;
    uint32_t created;
    xpu_signal signals[BLOCK_SIGNALS];
} signal_block;

static void destroy_block(const xpu_signals *pool, signal_block *block)
{
    for (uint32_t i = 0; i < block->created; i++)
        xpu_warn(ze.zeEventDestroy(block->signals[i].handle), "destroying an event");
    if (block->ticks)
        xpu_warn(ze.zeMemFree(pool->context, block->ticks), "freeing timestamps");
    xpu_warn(ze.zeEventPoolDestroy(block->handle), "destroying an event pool");
    free(block);
}

static ze_result_t add_block(xpu_signals *pool)
{
    const ze_event_pool_desc_t events = {.stype = ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
                                         .flags = ZE_EVENT_POOL_FLAG_HOST_VISIBLE,
                                         .count = BLOCK_SIGNALS};
    const ze_host_mem_alloc_desc_t memory = {.stype = ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
    signal_block *block = calloc(1, sizeof *block);
    if (!block)
        return ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY;
    ze_result_t result =
        ze.zeEventPoolCreate(pool->context, &events, 1, &pool->device, &block->handle);
    if (result != ZE_RESULT_SUCCESS) {
        free(block);
        return result;
    }
    void *ticks = NULL;
    result = ze.zeMemAllocHost(pool->context, &memory, BLOCK_SIGNALS * sizeof(uint64_t),
                               sizeof(uint64_t), &ticks);
    if (result != ZE_RESULT_SUCCESS) {
        destroy_block(pool, block);
        return result;
    }
    block->ticks = ticks;
    block->next = pool->blocks;
    pool->blocks = block;
    return ZE_RESULT_SUCCESS;
}

/* Both scopes are the host's, so that a copy or a status word can be read once it is signalled. */
static ze_result_t create_signal(xpu_signals *pool, xpu_signal **out_signal)
{
    const bool full = !pool->blocks || pool->blocks->created == BLOCK_SIGNALS;
    ze_result_t result = full ? add_block(pool) : ZE_RESULT_SUCCESS;
    if (result != ZE_RESULT_SUCCESS)
        return result;
    signal_block *block = pool->blocks;
    xpu_signal *signal = &block->signals[block->created];
    const ze_event_desc_t wish = {.stype = ZE_STRUCTURE_TYPE_EVENT_DESC,
                                  .index = block->created,
                                  .signal = ZE_EVENT_SCOPE_FLAG_HOST,
                                  .wait = ZE_EVENT_SCOPE_FLAG_HOST};
    result = ze.zeEventCreate(block->handle, &wish, &signal->handle);
    if (result != ZE_RESULT_SUCCESS)
        return result;
    signal->ticks = (uint64_t *)block->ticks + block->created++;
    *out_signal = signal;
    return ZE_RESULT_SUCCESS;
}

ze_result_t xpu_signals_take(xpu_signals *pool, xpu_signal **out_signal)
{
    ze_result_t result = ZE_RESULT_SUCCESS;
    pthread_mutex_lock(&pool->lock);
    *out_signal = pool->free;
    if (pool->free)
        pool->free = pool->free->next_free;
    else
        result = create_signal(pool, out_signal);
    pthread_mutex_unlock(&pool->lock);
    return result;
}

void xpu_signals_give(xpu_signals *pool, xpu_signal *signal)
{
    pthread_mutex_lock(&pool->lock);
    signal->next_free = pool->free;
    pool->free = signal;
    pthread_mutex_unlock(&pool->lock);
}

void xpu_signals_release(xpu_signals *pool)
{
    while (pool->blocks) {
        signal_block *block = pool->blocks;
        pool->blocks = block->next;
        destroy_block(pool, block);
    }
    pthread_mutex_destroy(&pool->lock);
}

ze_result_t xpu_signal_clear(xpu_signal *signal)
{
    const bool used = signal->used;
    signal->used = true;
    return used ? ze.zeEventHostReset(signal->handle) : ZE_RESULT_SUCCESS;
}
