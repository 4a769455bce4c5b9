/* Paddle's headers, which the build compiles once for all files. */
#ifndef PADDLE_DEVPLUG_PRECOMPILED_H
#define PADDLE_DEVPLUG_PRECOMPILED_H

#include <paddle/phi/backends/custom/custom_context.h>
#include <paddle/phi/core/dense_tensor.h>
#include <paddle/phi/core/enforce.h>
#include <paddle/phi/core/generator.h>
#include <paddle/phi/core/kernel_registry.h>
#include <paddle/phi/core/tensor_utils.h>

#include <algorithm>
#include <numeric>
#include <optional>

#endif
