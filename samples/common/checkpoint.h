/* The safetensors files of a model's folder: one, or shards with their index. */
#ifndef SAMPLES_CHECKPOINT_H
#define SAMPLES_CHECKPOINT_H

#include "safetensors.h"

typedef struct checkpoint checkpoint;

typedef struct stored_tensor {
    const safetensors_file *file;
    const safetensors_entry *entry; /* NULL if there is no such tensor */
} stored_tensor;

/* Opens and checks every file, so that a damaged one is found before anything is loaded. */
checkpoint *checkpoint_open(const char *folder);
void checkpoint_close(checkpoint *self);

/* Finds `name` with or without the base model's prefix, "transformer." or "model.". */
stored_tensor checkpoint_find(const checkpoint *self, const char *name);

/* The same, but fails unless the tensor exists, is f32, f16 or bf16, and is shaped as `like`. */
bool checkpoint_require(const checkpoint *self, const char *name, const dp_tensor *like,
                        stored_tensor *out_tensor);

/* Whether two tensors hold the same bytes. */
bool checkpoint_compare(stored_tensor first, stored_tensor second, bool *out_same);

#endif
