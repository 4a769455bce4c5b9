/* A tensor on the running kernel's device, and views of it that cost nothing. */
#ifndef PADDLE_DEVPLUG_KERNELS_ARRAY_H
#define PADDLE_DEVPLUG_KERNELS_ARRAY_H

#include "../runtime.h"

namespace paddle_devplug::kernels
{

using Ints = std::vector<int64_t>;

/* That of the kernel which this thread is running. */
const phi::CustomContext &context();

/* Hands the call to the CPU unless `holds`. */
void need(bool holds, const char *reason);
/* Raises a ValueError unless `holds`. */
void expect(bool holds, const char *message);

/* Declines one that devplug lacks. */
dp_dtype dtype_of(phi::DataType type);
bool is_float(dp_dtype dtype);

/* `axis` from 0, where a negative one counts from the end. Rank 0 counts as rank 1. */
int64_t axis_of(int64_t axis, int64_t rank);
int64_t product(const Ints &lengths);
Ints joined(Ints first, const Ints &second);
Ints broadcast_shape(const Ints &first, const Ints &second);

class Array
{
  public:
    /* An optional argument that is left out. */
    Array() = default;
    /* Borrows a tensor, or copies it from another place. One without memory has only a shape. */
    explicit Array(const phi::DenseTensor &tensor);
    /* New memory that holds anything. */
    Array(const Ints &shape, dp_dtype dtype);

    explicit operator bool() const;
    const dp_tensor &view() const;
    dp_dtype dtype() const;
    int64_t rank() const;
    int64_t count() const;
    int64_t size(int64_t axis) const;
    Ints shape() const;
    /* The lengths of axes `begin` up to `end`. */
    Ints shape(int64_t begin, int64_t end) const;

    /* The same memory at any shape and strides, `offset` elements further on. Unchecked. */
    Array restrided(const Ints &shape, const Ints &strides, int64_t offset = 0) const;
    Array narrow(int64_t axis, int64_t start, int64_t length, int64_t step = 1) const;
    Array select(int64_t axis, int64_t index) const;
    Array flip(int64_t axis) const;
    Array unsqueeze(int64_t axis) const;
    Array permute(const Ints &axes) const;
    Array move_axis(int64_t from, int64_t to) const;
    Array expand(const Ints &shape) const;

    /* These are views where they can be, and else copies. `as` leaves an absent array absent. */
    Array reshape(const Ints &shape) const;
    Array flat() const;
    Array as(dp_dtype target) const;
    /* In f32, if it is a narrower float. */
    Array wide() const;

    /* Its one element. Waits for the stream, unless it is an input that came from the host. */
    phi::Scalar item() const;
    Array clone() const;
    /* Overwrites every element with `source`, which broadcasts and may overlap this. */
    void assign(const Array &source) const;
    bool is_same_view(const Array &other) const;
    bool overlaps(const Array &other) const;
    /* The memory of a whole, contiguous intermediate result that no tensor has yet, or null. */
    std::shared_ptr<phi::Allocation> spare_memory() const;

  private:
    dp_tensor view_{};
    std::shared_ptr<phi::DenseTensor> owner_;    /* null if the memory is borrowed */
    const phi::DenseTensor *original_ = nullptr; /* what it is a copy of, if that is on the host */
};

using Arrays = std::vector<Array>;

Array upload(const std::vector<phi::Scalar> &values, const Ints &shape, dp_dtype dtype);
/* The elements of an input, as numbers. Waits for the stream. */
std::vector<phi::Scalar> download(const Array &array);

} // namespace paddle_devplug::kernels

#endif
