/* A kernel's arguments, known only at run time.
 *
 * Paddle calls a kernel in two ways. The executor passes a KernelContext, in which the arguments
 * are "boxed". Eager mode casts a plain function pointer to the kernel's own type. */
#ifndef PADDLE_DEVPLUG_SIGNATURE_H
#define PADDLE_DEVPLUG_SIGNATURE_H

#include "runtime.h"

#include <ffi.h>

namespace paddle_devplug
{

struct Parameter;

class Signature
{
  public:
    /* One object stands for all equal signatures, and lives as long as the process. NULL if an
     * argument is of a kind that never lies on a device, such as a tensor of strings. */
    static const Signature *of(const phi::KernelArgsDef &definition);

    /* Makes a function of this signature that calls `handler` with the addresses of its arguments,
     * the first of which is the device's context. Exceptions pass through it. */
    void *make_function(void (*handler)(ffi_cif *, void *, void **arguments, void *user),
                        void *user) const;

    void call(void *function, void **arguments) const;
    phi::KernelContext box(void **arguments) const;

    Signature(const Signature &) = delete;
    Signature &operator=(const Signature &) = delete;

  private:
    explicit Signature(const std::vector<const Parameter *> &parameters);

    std::vector<const Parameter *> parameters_;
    std::vector<ffi_type *> types_;
    mutable ffi_cif interface_;
};

} // namespace paddle_devplug

#endif
