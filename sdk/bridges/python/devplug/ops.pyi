# Made from sdk/ops by `make -C sdk/ops generate`: change the definitions there.
# fmt: off
# ruff: noqa: E501
from collections.abc import Iterable
from typing import Any, Literal, SupportsIndex, TypeAlias, overload, type_check_only

from typing_extensions import TypeVar

from . import Array, Device, DType, Operator, Tensor

# Results are of the kind of the first array.
_A = TypeVar("_A", bound=Array, default=Tensor)
_Device: TypeAlias = Device | str | int | None
_DType: TypeAlias = DType | Any
_Ints: TypeAlias = SupportsIndex | Iterable[SupportsIndex]

@type_check_only
class _copy(Operator):
    def __call__(self, /, x: _A, *, out: _A | None = None, device: _Device = None) -> _A: ...

copy: _copy
r"""The same elements, bit for bit, at the strides of `out`."""

@type_check_only
class _cast(Operator):
    def __call__(self, /, x: _A, *, dtype: _DType, out: _A | None = None, device: _Device = None) -> _A: ...

cast: _cast
r"""The same values in another dtype. To a float they are rounded once, to nearest even; f8e4m3 saturates at ±448 and the others overflow to infinity. To an integer they are cut towards zero and saturate, and NaN becomes 0. To bool, all but zero is true."""

@type_check_only
class _full(Operator):
    def __call__(self, /, *, value: float, shape: _Ints, dtype: _DType, out: _A | None = None, device: _Device = None) -> _A: ...

full: _full
r"""A tensor of one value."""

@type_check_only
class _arange(Operator):
    def __call__(self, /, *, start: float = 0, stop: float, step: float = 1, dtype: _DType, out: _A | None = None, device: _Device = None) -> _A: ...

arange: _arange
r"""Element i is start + i·step. Floats are computed in f64, or in f32 on a device that has no f64. For an integer dtype the three numbers must be whole and below 2⁵³ in magnitude, and the dtype must hold every element."""

@type_check_only
class _eye(Operator):
    def __call__(self, /, *, n_rows: int, n_cols: int | None = None, k: int = 0, dtype: _DType, out: _A | None = None, device: _Device = None) -> _A: ...

eye: _eye
r"""A matrix with 1 on one diagonal and 0 elsewhere."""

@type_check_only
class _concat(Operator):
    def __call__(self, /, x: _A, y: _A, x2: _A | None = None, x3: _A | None = None, x4: _A | None = None, x5: _A | None = None, x6: _A | None = None, x7: _A | None = None, *, axis: int = 0, out: _A | None = None, device: _Device = None) -> _A: ...

concat: _concat
r"""Joins up to eight tensors, in the order of the arguments. To join more, call it for slices of the result."""

@type_check_only
class _tril(Operator):
    def __call__(self, /, x: _A, *, k: int = 0, out: _A | None = None, device: _Device = None) -> _A: ...

tril: _tril
r"""Each matrix with 0 above diagonal `k`."""

@type_check_only
class _triu(Operator):
    def __call__(self, /, x: _A, *, k: int = 0, out: _A | None = None, device: _Device = None) -> _A: ...

triu: _triu
r"""Each matrix with 0 below diagonal `k`."""

@type_check_only
class _repeat_interleave(Operator):
    def __call__(self, /, x: _A, counts: _A | None = None, *, repeats: int | None = None, axis: int | None = None, output_size: int | None = None, out: _A | None = None, device: _Device = None) -> _A: ...

repeat_interleave: _repeat_interleave
r"""Each slice of x along `axis`, several times in a row, as numpy.repeat. A negative count, or a sum of them that is not `output_size`, is a length fault."""

@type_check_only
class _uniform(Operator):
    def __call__(self, /, *, shape: _Ints, dtype: _DType, seed: int, offset: int = 0, low: float = 0, high: float = 1, out: _A | None = None, device: _Device = None) -> _A: ...

uniform: _uniform
r"""Random numbers from `low` up to `high`, with the same bits on every device, at any strides.

Every random operator draws from Philox4x32-10. Its key is `seed`, and block b has the counter `offset` + b, which wraps at 2⁶⁴, in its first two words and 0 in the others; low halves come first. *Word* i is word i mod 4 of block ⌊i/4⌋, and *long word* i has word 2i as its low half and word 2i + 1 as its high half. `devplug/philox.h` has all of this in C.

Element i, in row-major order, takes u = ⌊word i / 2⁸⌋·2⁻²⁴. `low` and `high` are rounded to f32 and then to `dtype`. The result is fma(2u, high/2 − low/2, low) in f32, rounded to `dtype`, then lowered to the last value below `high` if it is above that, and raised to `low` if it is below. For f64 all steps are in f64, and u = ⌊long word i / 2¹¹⌋·2⁻⁵³. After n elements, advance `offset` by ⌈n/4⌉, or for f64 by ⌈n/2⌉."""

@type_check_only
class _normal(Operator):
    def __call__(self, /, *, shape: _Ints, dtype: _DType, seed: int, offset: int = 0, mean: float = 0, std: float = 1, out: _A | None = None, device: _Device = None) -> _A: ...

normal: _normal
r"""Normally distributed numbers, with the same bits on every device, at any strides.

Elements 2j and 2j + 1, in row-major order, come from the words a = 2j and b = 2j + 1 that [uniform](#uniform) describes. With u = (⌊a/2⌋ or 1)·2⁻³¹ rounded to f32, r = √(−2 ln u), negated if a is odd, and θ = b·2⁻³²·π with b read as signed, they take z = r·cos θ and r·sin θ. `dp_normal_pair` in `devplug/philox.h` is the exact sequence of f32 steps, which uses no library function but a fused multiply-add and a correctly rounded root; |z| stays below 6.56. The result is fma(z, std, mean) in f32, rounded to `dtype`. For f64 only that last step is in f64. After n elements, advance `offset` by ⌈n/4⌉."""

@type_check_only
class _multinomial(Operator):
    def __call__(self, /, x: _A, *, seed: int, offset: int = 0, num_samples: int = 1, replacement: bool = False, out: _A | None = None, device: _Device = None) -> _A: ...

multinomial: _multinomial
r"""Draws indices from each row, in proportion to its weights, with the same result on every device. A weight that is negative, infinite or NaN is a fault, and so is a row of zeros or, without replacement, one with fewer than `num_samples` weights above 0.

The weights become integers, so that no order of addition matters. With b = 62 − ⌊log₂ V⌋, they are multiplied by the power of two that puts the largest in [2ᵇ⁻¹, 2ᵇ) and rounded down, but a weight above 0 to at least 1. Element i of `out`, in row-major order, is the first index whose running sum exceeds ⌊total·r/2⁶⁴⌋, where r is the long word i that [uniform](#uniform) describes. Without replacement that weight then counts as 0, and whenever the total is below 2ᵇ⁻⁸ the remaining weights are made into integers anew. After n draws in all, advance `offset` by ⌈n/2⌉."""

@type_check_only
class _neg(Operator):
    def __call__(self, /, x: _A, *, out: _A | None = None, device: _Device = None) -> _A: ...

neg: _neg
r"""−x."""

@type_check_only
class _abs(Operator):
    def __call__(self, /, x: _A, *, out: _A | None = None, device: _Device = None) -> _A: ...

abs: _abs
r"""|x|. The lowest integer wraps round to itself."""

@type_check_only
class _sign(Operator):
    def __call__(self, /, x: _A, *, out: _A | None = None, device: _Device = None) -> _A: ...

sign: _sign
r"""−1, 0 or 1. Either zero gives +0, and NaN gives NaN."""

@type_check_only
class _sqrt(Operator):
    def __call__(self, /, x: _A, *, out: _A | None = None, device: _Device = None) -> _A: ...

sqrt: _sqrt
r"""√x."""

@type_check_only
class _rsqrt(Operator):
    def __call__(self, /, x: _A, *, out: _A | None = None, device: _Device = None) -> _A: ...

rsqrt: _rsqrt
r"""1/√x."""

@type_check_only
class _reciprocal(Operator):
    def __call__(self, /, x: _A, *, out: _A | None = None, device: _Device = None) -> _A: ...

reciprocal: _reciprocal
r"""1/x."""

@type_check_only
class _exp(Operator):
    def __call__(self, /, x: _A, *, out: _A | None = None, device: _Device = None) -> _A: ...

exp: _exp
r"""eˣ."""

@type_check_only
class _expm1(Operator):
    def __call__(self, /, x: _A, *, out: _A | None = None, device: _Device = None) -> _A: ...

expm1: _expm1
r"""eˣ − 1, precise near 0."""

@type_check_only
class _log(Operator):
    def __call__(self, /, x: _A, *, out: _A | None = None, device: _Device = None) -> _A: ...

log: _log
r"""The natural logarithm."""

@type_check_only
class _log1p(Operator):
    def __call__(self, /, x: _A, *, out: _A | None = None, device: _Device = None) -> _A: ...

log1p: _log1p
r"""log(1 + x), precise near 0."""

@type_check_only
class _sin(Operator):
    def __call__(self, /, x: _A, *, out: _A | None = None, device: _Device = None) -> _A: ...

sin: _sin
r"""The sine of x radians."""

@type_check_only
class _cos(Operator):
    def __call__(self, /, x: _A, *, out: _A | None = None, device: _Device = None) -> _A: ...

cos: _cos
r"""The cosine of x radians."""

@type_check_only
class _tan(Operator):
    def __call__(self, /, x: _A, *, out: _A | None = None, device: _Device = None) -> _A: ...

tan: _tan
r"""The tangent of x radians."""

@type_check_only
class _asin(Operator):
    def __call__(self, /, x: _A, *, out: _A | None = None, device: _Device = None) -> _A: ...

asin: _asin
r"""The inverse sine, from −π/2 to π/2."""

@type_check_only
class _acos(Operator):
    def __call__(self, /, x: _A, *, out: _A | None = None, device: _Device = None) -> _A: ...

acos: _acos
r"""The inverse cosine, from 0 to π."""

@type_check_only
class _atan(Operator):
    def __call__(self, /, x: _A, *, out: _A | None = None, device: _Device = None) -> _A: ...

atan: _atan
r"""The inverse tangent, from −π/2 to π/2."""

@type_check_only
class _tanh(Operator):
    def __call__(self, /, x: _A, *, out: _A | None = None, device: _Device = None) -> _A: ...

tanh: _tanh
r"""The hyperbolic tangent."""

@type_check_only
class _erf(Operator):
    def __call__(self, /, x: _A, *, out: _A | None = None, device: _Device = None) -> _A: ...

erf: _erf
r"""The error function."""

@type_check_only
class _floor(Operator):
    def __call__(self, /, x: _A, *, out: _A | None = None, device: _Device = None) -> _A: ...

floor: _floor
r"""The largest whole number that is not above x."""

@type_check_only
class _ceil(Operator):
    def __call__(self, /, x: _A, *, out: _A | None = None, device: _Device = None) -> _A: ...

ceil: _ceil
r"""The smallest whole number that is not below x."""

@type_check_only
class _round(Operator):
    def __call__(self, /, x: _A, *, out: _A | None = None, device: _Device = None) -> _A: ...

round: _round
r"""The nearest whole number, and of two the even one."""

@type_check_only
class _trunc(Operator):
    def __call__(self, /, x: _A, *, out: _A | None = None, device: _Device = None) -> _A: ...

trunc: _trunc
r"""x without its fraction."""

@type_check_only
class _isnan(Operator):
    def __call__(self, /, x: _A, *, out: _A | None = None, device: _Device = None) -> _A: ...

isnan: _isnan
r"""Whether x is NaN."""

@type_check_only
class _isinf(Operator):
    def __call__(self, /, x: _A, *, out: _A | None = None, device: _Device = None) -> _A: ...

isinf: _isinf
r"""Whether x is an infinity of either sign."""

@type_check_only
class _isfinite(Operator):
    def __call__(self, /, x: _A, *, out: _A | None = None, device: _Device = None) -> _A: ...

isfinite: _isfinite
r"""Whether x is neither NaN nor infinite."""

@type_check_only
class _logical_not(Operator):
    def __call__(self, /, x: _A, *, out: _A | None = None, device: _Device = None) -> _A: ...

logical_not: _logical_not
r"""Whether x is false."""

@type_check_only
class _relu(Operator):
    def __call__(self, /, x: _A, *, out: _A | None = None, device: _Device = None) -> _A: ...

relu: _relu
r"""The larger of x and 0. −0 may give either zero."""

@type_check_only
class _sigmoid(Operator):
    def __call__(self, /, x: _A, *, out: _A | None = None, device: _Device = None) -> _A: ...

sigmoid: _sigmoid
r"""σ(x) = 1/(1 + e⁻ˣ)."""

@type_check_only
class _silu(Operator):
    def __call__(self, /, x: _A, *, out: _A | None = None, device: _Device = None) -> _A: ...

silu: _silu
r"""x·σ(x), where σ is the sigmoid."""

@type_check_only
class _gelu(Operator):
    def __call__(self, /, x: _A, *, approximate: Literal["none", "tanh"] = "none", out: _A | None = None, device: _Device = None) -> _A: ...

gelu: _gelu
r"""x·Φ(x), where Φ is the normal distribution function. With `tanh`, Φ(x) is (1 + tanh(√(2/π)·(x + 0.044715·x³)))/2."""

@type_check_only
class _add(Operator):
    def __call__(self, /, x: _A | float, y: _A | float, *, out: _A | None = None, device: _Device = None) -> _A: ...

add: _add
r"""x + y."""

@type_check_only
class _subtract(Operator):
    def __call__(self, /, x: _A | float, y: _A | float, *, out: _A | None = None, device: _Device = None) -> _A: ...

subtract: _subtract
r"""x − y."""

@type_check_only
class _multiply(Operator):
    def __call__(self, /, x: _A | float, y: _A | float, *, out: _A | None = None, device: _Device = None) -> _A: ...

multiply: _multiply
r"""x·y."""

@type_check_only
class _divide(Operator):
    def __call__(self, /, x: _A | float, y: _A | float, *, out: _A | None = None, device: _Device = None) -> _A: ...

divide: _divide
r"""x/y."""

@type_check_only
class _floor_divide(Operator):
    def __call__(self, /, x: _A | float, y: _A | float, *, out: _A | None = None, device: _Device = None) -> _A: ...

floor_divide: _floor_divide
r"""The exact quotient x/y, rounded down, as Python's `//`: 1 over 0.1 is 9, an infinite x gives NaN, and −1 over infinity is −1. A float over 0 is x/y, and an integer a fault."""

@type_check_only
class _remainder(Operator):
    def __call__(self, /, x: _A | float, y: _A | float, *, out: _A | None = None, device: _Device = None) -> _A: ...

remainder: _remainder
r"""x − y·floor_divide(x, y), as Python's `%`: it has y's sign, even if it is 0. A float over 0 leaves NaN, and an integer is a fault."""

@type_check_only
class _pow(Operator):
    def __call__(self, /, x: _A | float, y: _A | float, *, out: _A | None = None, device: _Device = None) -> _A: ...

pow: _pow
r"""x to the power y, with the special cases of C's `pow`. A negative power of an integer is 0, unless that is 1 or −1."""

@type_check_only
class _maximum(Operator):
    def __call__(self, /, x: _A | float, y: _A | float, *, out: _A | None = None, device: _Device = None) -> _A: ...

maximum: _maximum
r"""The larger of x and y, or NaN if either is. Of −0 and +0 it may be either."""

@type_check_only
class _minimum(Operator):
    def __call__(self, /, x: _A | float, y: _A | float, *, out: _A | None = None, device: _Device = None) -> _A: ...

minimum: _minimum
r"""The smaller of x and y, or NaN if either is. Of −0 and +0 it may be either."""

@type_check_only
class _equal(Operator):
    def __call__(self, /, x: _A | float, y: _A | float, *, out: _A | None = None, device: _Device = None) -> _A: ...

equal: _equal
r"""x = y. NaN equals nothing."""

@type_check_only
class _not_equal(Operator):
    def __call__(self, /, x: _A | float, y: _A | float, *, out: _A | None = None, device: _Device = None) -> _A: ...

not_equal: _not_equal
r"""x ≠ y, which is true of NaN."""

@type_check_only
class _less(Operator):
    def __call__(self, /, x: _A | float, y: _A | float, *, out: _A | None = None, device: _Device = None) -> _A: ...

less: _less
r"""x < y."""

@type_check_only
class _less_equal(Operator):
    def __call__(self, /, x: _A | float, y: _A | float, *, out: _A | None = None, device: _Device = None) -> _A: ...

less_equal: _less_equal
r"""x ≤ y."""

@type_check_only
class _greater(Operator):
    def __call__(self, /, x: _A | float, y: _A | float, *, out: _A | None = None, device: _Device = None) -> _A: ...

greater: _greater
r"""x > y."""

@type_check_only
class _greater_equal(Operator):
    def __call__(self, /, x: _A | float, y: _A | float, *, out: _A | None = None, device: _Device = None) -> _A: ...

greater_equal: _greater_equal
r"""x ≥ y."""

@type_check_only
class _logical_and(Operator):
    def __call__(self, /, x: _A | float, y: _A | float, *, out: _A | None = None, device: _Device = None) -> _A: ...

logical_and: _logical_and
r"""Whether both are true."""

@type_check_only
class _logical_or(Operator):
    def __call__(self, /, x: _A | float, y: _A | float, *, out: _A | None = None, device: _Device = None) -> _A: ...

logical_or: _logical_or
r"""Whether at least one is true."""

@type_check_only
class _logical_xor(Operator):
    def __call__(self, /, x: _A | float, y: _A | float, *, out: _A | None = None, device: _Device = None) -> _A: ...

logical_xor: _logical_xor
r"""Whether exactly one is true."""

@type_check_only
class _bitwise_and(Operator):
    def __call__(self, /, x: _A | float, y: _A | float, *, out: _A | None = None, device: _Device = None) -> _A: ...

bitwise_and: _bitwise_and
r"""The bits that both have."""

@type_check_only
class _bitwise_or(Operator):
    def __call__(self, /, x: _A | float, y: _A | float, *, out: _A | None = None, device: _Device = None) -> _A: ...

bitwise_or: _bitwise_or
r"""The bits that at least one has."""

@type_check_only
class _bitwise_xor(Operator):
    def __call__(self, /, x: _A | float, y: _A | float, *, out: _A | None = None, device: _Device = None) -> _A: ...

bitwise_xor: _bitwise_xor
r"""The bits that exactly one has."""

@type_check_only
class _where(Operator):
    def __call__(self, /, condition: _A, x: _A | float, y: _A | float, *, out: _A | None = None, device: _Device = None) -> _A: ...

where: _where
r"""x where the condition holds, and else y."""

@type_check_only
class _clip(Operator):
    def __call__(self, /, x: _A, min: _A | float | None = None, max: _A | float | None = None, *, out: _A | None = None, device: _Device = None) -> _A: ...

clip: _clip
r"""minimum(maximum(x, min), max), without the limits that are left out. So NaN in any of them gives NaN, and `max` wins if it is below `min`."""

@type_check_only
class _sum(Operator):
    def __call__(self, /, x: _A, *, axes: _Ints | None = None, keepdims: bool = False, out: _A | None = None, device: _Device = None) -> _A: ...

sum: _sum
r"""The sum along `axes`, or 0 of no terms. Integers wrap."""

@type_check_only
class _mean(Operator):
    def __call__(self, /, x: _A, *, axes: _Ints | None = None, keepdims: bool = False, out: _A | None = None, device: _Device = None) -> _A: ...

mean: _mean
r"""The sum along `axes` over the number of its terms, or NaN of none."""

@type_check_only
class _prod(Operator):
    def __call__(self, /, x: _A, *, axes: _Ints | None = None, keepdims: bool = False, out: _A | None = None, device: _Device = None) -> _A: ...

prod: _prod
r"""The product along `axes`, or 1 of no factors. Integers wrap. Floats are multiplied in any order, so a part of the product may overflow although the whole would not."""

@type_check_only
class _max(Operator):
    def __call__(self, /, x: _A, *, axes: _Ints | None = None, keepdims: bool = False, out: _A | None = None, device: _Device = None) -> _A: ...

max: _max
r"""The largest element along `axes`, or NaN if there is one. Of 0 and −0 it is either."""

@type_check_only
class _min(Operator):
    def __call__(self, /, x: _A, *, axes: _Ints | None = None, keepdims: bool = False, out: _A | None = None, device: _Device = None) -> _A: ...

min: _min
r"""The smallest element along `axes`, or NaN if there is one. Of 0 and −0 it is either."""

@type_check_only
class _argmax(Operator):
    def __call__(self, /, x: _A, *, axis: int | None = None, keepdims: bool = False, out: _A | None = None, device: _Device = None) -> _A: ...

argmax: _argmax
r"""The index of the first NaN, or else of the first of the largest values."""

@type_check_only
class _argmin(Operator):
    def __call__(self, /, x: _A, *, axis: int | None = None, keepdims: bool = False, out: _A | None = None, device: _Device = None) -> _A: ...

argmin: _argmin
r"""The index of the first NaN, or else of the first of the smallest values."""

@type_check_only
class _any(Operator):
    def __call__(self, /, x: _A, *, axes: _Ints | None = None, keepdims: bool = False, out: _A | None = None, device: _Device = None) -> _A: ...

any: _any
r"""Whether some element along `axes` is true; false if there are none."""

@type_check_only
class _all(Operator):
    def __call__(self, /, x: _A, *, axes: _Ints | None = None, keepdims: bool = False, out: _A | None = None, device: _Device = None) -> _A: ...

all: _all
r"""Whether every element along `axes` is true; true if there are none."""

@type_check_only
class _logsumexp(Operator):
    def __call__(self, /, x: _A, *, axes: _Ints | None = None, keepdims: bool = False, out: _A | None = None, device: _Device = None) -> _A: ...

logsumexp: _logsumexp
r"""log Σ exp(x) along `axes`, without overflow. No terms, or none but −inf, give −inf. A NaN gives NaN, and else +inf gives +inf."""

@type_check_only
class _cumsum(Operator):
    def __call__(self, /, x: _A, *, axis: int = -1, out: _A | None = None, device: _Device = None) -> _A: ...

cumsum: _cumsum
r"""Running sums along `axis`, each including its own element. Integers wrap."""

@type_check_only
class _sort(Operator):
    @overload
    def __call__(self, /, x: _A, *, axis: int = -1, descending: bool = False, out: _A | None = None, indices: Literal[False] | None = None, device: _Device = None) -> _A: ...
    @overload
    def __call__(self, /, x: _A, *, axis: int = -1, descending: bool = False, out: _A | None = None, indices: _A | bool | None = None, device: _Device = None) -> tuple[_A, ...]: ...

sort: _sort
r"""The elements along `axis` in order. Equal ones keep their order in either direction. −0 equals 0, and NaNs are equal and larger than all numbers."""

@type_check_only
class _topk(Operator):
    @overload
    def __call__(self, /, x: _A, *, k: int, axis: int = -1, largest: bool = True, out: _A | None = None, indices: Literal[False] | None = None, device: _Device = None) -> _A: ...
    @overload
    def __call__(self, /, x: _A, *, k: int, axis: int = -1, largest: bool = True, out: _A | None = None, indices: _A | bool | None = None, device: _Device = None) -> tuple[_A, ...]: ...

topk: _topk
r"""The first k elements that `sort` gives, descending if `largest`."""

@type_check_only
class _embedding(Operator):
    def __call__(self, /, x: _A, weight: _A, *, out: _A | None = None, device: _Device = None) -> _A: ...

embedding: _embedding
r"""The rows of `weight` that x names. An index outside 0 to V − 1 is an index fault."""

@type_check_only
class _index_select(Operator):
    def __call__(self, /, x: _A, indices: _A, *, axis: int = 0, out: _A | None = None, device: _Device = None) -> _A: ...

index_select: _index_select
r"""The slices of x along `axis` that `indices` names, as numpy.take. A negative index counts from the end, and one out of range is an index fault."""

@type_check_only
class _index_add(Operator):
    def __call__(self, /, x: _A, indices: _A, source: _A, *, axis: int = 0, alpha: float = 1, out: _A | None = None, device: _Device = None) -> _A: ...

index_add: _index_add
r"""x, with alpha times each slice of `source` added at its index along `axis`. Other elements keep their bits, and if `out` is x they are not touched. A negative index counts from the end, and one out of range is an index fault. Sums may use atomics, and so any order; those of 16-bit floats are kept in f32 and rounded once."""

@type_check_only
class _index_put(Operator):
    def __call__(self, /, x: _A, indices: _A, values: _A | float, *, accumulate: bool = False, out: _A | None = None, device: _Device = None) -> _A: ...

index_put: _index_put
r"""x, with `values` written where the rows of `indices` say. A number is first rounded to x's dtype. Without `accumulate`, an element that is named twice gets one of its values, and which may vary. Other elements keep their bits, and if `out` is x they are not touched. A negative index counts from the end, and one out of range is an index fault. Sums may use atomics, and so any order; those of 16-bit floats are kept in f32 and rounded once."""

@type_check_only
class _take_along_axis(Operator):
    def __call__(self, /, x: _A, indices: _A, *, axis: int = -1, out: _A | None = None, device: _Device = None) -> _A: ...

take_along_axis: _take_along_axis
r"""For each index, the element of x at its own place on the other axes and at that index along `axis`. A negative index counts from the end, and one out of range is an index fault."""

@type_check_only
class _put_along_axis(Operator):
    def __call__(self, /, x: _A, indices: _A, values: _A | float, *, axis: int = -1, accumulate: bool = False, out: _A | None = None, device: _Device = None) -> _A: ...

put_along_axis: _put_along_axis
r"""x, with `values` written to the elements that `take_along_axis` would read. A number is first rounded to x's dtype. Without `accumulate`, an element that is named twice gets one of its values, and which may vary. Other elements keep their bits, and if `out` is x they are not touched. A negative index counts from the end, and one out of range is an index fault. Sums may use atomics, and so any order; those of 16-bit floats are kept in f32 and rounded once."""

@type_check_only
class _masked_select(Operator):
    def __call__(self, /, x: _A, mask: _A, *, out: _A | None = None, count: _A | None = None, device: _Device = None) -> tuple[_A, _A]: ...

masked_select: _masked_select
r"""The elements of x where `mask` is true, in row-major order, followed by zeros."""

@type_check_only
class _nonzero(Operator):
    def __call__(self, /, x: _A, *, out: _A | None = None, count: _A | None = None, device: _Device = None) -> tuple[_A, _A]: ...

nonzero: _nonzero
r"""The indices of each element of x that is not zero, in row-major order, followed by rows of −1. NaN is not zero, and −0 is."""

@type_check_only
class _cross_entropy(Operator):
    @overload
    def __call__(self, /, x: _A, target: _A, weight: _A | None = None, *, ignore_index: int = -100, label_smoothing: float = 0, reduction: Literal["mean", "sum", "none"] = "mean", out: _A | None = None, lse: Literal[False] | None = None, device: _Device = None) -> _A: ...
    @overload
    def __call__(self, /, x: _A, target: _A, weight: _A | None = None, *, ignore_index: int = -100, label_smoothing: float = 0, reduction: Literal["mean", "sum", "none"] = "mean", out: _A | None = None, lse: _A | bool | None = None, device: _Device = None) -> tuple[_A, ...]: ...

cross_entropy: _cross_entropy
r"""The loss of a row with target t is Σ q·(lse − x), where q is weight·s/C for every class, and weight·(1 − s) more for class t. The mean divides the sum of the losses by that of weight[t], and is NaN if no row counts. Any target outside 0 to C − 1 but `ignore_index` is an index fault. lse is NaN where `softmax` gives NaN."""

@type_check_only
class _cross_entropy_bwd(Operator):
    def __call__(self, /, dout: _A, x: _A, target: _A, lse: _A, weight: _A | None = None, *, ignore_index: int = -100, label_smoothing: float = 0, reduction: Literal["mean", "sum", "none"] = "mean", dx: _A | None = None, device: _Device = None) -> _A: ...

cross_entropy_bwd: _cross_entropy_bwd
r"""The gradient of `cross_entropy`: dx = dout·(exp(x − lse)·Σ q − q), divided as the mean was. An ignored row gets 0."""

@type_check_only
class _dropout(Operator):
    @overload
    def __call__(self, /, x: _A, *, seed: int, offset: int = 0, p: float = 0.5, out: _A | None = None, mask: Literal[False] | None = None, device: _Device = None) -> _A: ...
    @overload
    def __call__(self, /, x: _A, *, seed: int, offset: int = 0, p: float = 0.5, out: _A | None = None, mask: _A | bool | None = None, device: _Device = None) -> tuple[_A, ...]: ...

dropout: _dropout
r"""Zeroes random elements and scales the others, with the same bits on every device. An element is kept where [uniform](#uniform), in f32 and with the same shape, `seed` and `offset`, is at least `p` rounded to f32. It is then multiplied by 1/(1 − p) rounded to f32; the product is in f32, or for f64 in f64. The others become 0, even a NaN. The same call on the gradient of `out` gives the gradient of `x`, so `mask` need not be stored. After n elements, advance `offset` by ⌈n/4⌉."""

@type_check_only
class _adamw(Operator):
    def __call__(self, /, param: _A, grad: _A, exp_avg: _A, exp_avg_sq: _A, *, step: int, lr: float = 0.001, beta1: float = 0.9, beta2: float = 0.999, eps: float = 1e-08, weight_decay: float = 0.01, device: _Device = None) -> None: ...

adamw: _adamw
r"""One step of AdamW. m becomes beta1·m + (1 − beta1)·grad, and v becomes beta2·v + (1 − beta2)·grad². With these, before they are rounded, param becomes param·(1 − lr·weight_decay) − lr·m/(1 − beta1ᵗ)/(√(v/(1 − beta2ᵗ)) + eps)."""

@type_check_only
class _embedding_bwd(Operator):
    def __call__(self, /, dout: _A, x: _A, *, num_embeddings: int, padding_index: int | None = None, dweight: _A | None = None, device: _Device = None) -> _A: ...

embedding_bwd: _embedding_bwd
r"""The gradient of `embedding`: each row is the sum of the rows of `dout` that have its index. An index outside 0 to V − 1 is an index fault. Sums may use atomics, and so any order; those of 16-bit floats are kept in f32 and rounded once."""

@type_check_only
class _relu_bwd(Operator):
    def __call__(self, /, dout: _A, x: _A, *, dx: _A | None = None, device: _Device = None) -> _A: ...

relu_bwd: _relu_bwd
r"""The gradient of relu: 0 where x ≤ 0, and else dout."""

@type_check_only
class _sigmoid_bwd(Operator):
    def __call__(self, /, dout: _A, out: _A, *, dx: _A | None = None, device: _Device = None) -> _A: ...

sigmoid_bwd: _sigmoid_bwd
r"""The gradient of sigmoid: dout·out·(1 − out)."""

@type_check_only
class _tanh_bwd(Operator):
    def __call__(self, /, dout: _A, out: _A, *, dx: _A | None = None, device: _Device = None) -> _A: ...

tanh_bwd: _tanh_bwd
r"""The gradient of tanh: dout·(1 − out²)."""

@type_check_only
class _silu_bwd(Operator):
    def __call__(self, /, dout: _A, x: _A, *, dx: _A | None = None, device: _Device = None) -> _A: ...

silu_bwd: _silu_bwd
r"""The gradient of silu: dout·σ(x)·(1 + x·(1 − σ(x)))."""

@type_check_only
class _gelu_bwd(Operator):
    def __call__(self, /, dout: _A, x: _A, *, approximate: Literal["none", "tanh"] = "none", dx: _A | None = None, device: _Device = None) -> _A: ...

gelu_bwd: _gelu_bwd
r"""The gradient of gelu: dout·(Φ(x) + x·Φ′(x))."""

@type_check_only
class _swiglu(Operator):
    def __call__(self, /, x: _A, y: _A | None = None, bias: _A | None = None, *, out: _A | None = None, device: _Device = None) -> _A: ...

swiglu: _swiglu
r"""g·σ(g)·v, where σ is the sigmoid."""

@type_check_only
class _fused_swiglu_bwd(Operator):
    def __call__(self, /, dout: _A, x: _A, *, dx: _A | None = None, device: _Device = None) -> _A: ...

fused_swiglu_bwd: _fused_swiglu_bwd
r"""The gradient of `swiglu`: dg = dout·v·σ(g)·(1 + g·(1 − σ(g))) and dv = dout·g·σ(g)."""

@type_check_only
class _fused_swiglu_scale(Operator):
    def __call__(self, /, x: _A, scale: _A, *, out: _A | None = None, device: _Device = None) -> _A: ...

fused_swiglu_scale: _fused_swiglu_scale
r"""g·σ(g)·v, times the row's scale."""

@type_check_only
class _fused_swiglu_scale_bwd(Operator):
    def __call__(self, /, x: _A, scale: _A, dout: _A, *, dx: _A | None = None, dscale: _A | None = None, device: _Device = None) -> tuple[_A, _A]: ...

fused_swiglu_scale_bwd: _fused_swiglu_scale_bwd
r"""The gradient of `fused_swiglu_scale`: dx is `fused_swiglu_bwd` of dout·scale, and dscale is each row's Σ dout·g·σ(g)·v."""

@type_check_only
class _layer_norm(Operator):
    @overload
    def __call__(self, /, x: _A, weight: _A | None = None, bias: _A | None = None, *, eps: float = 1e-05, axis: int = -1, out: _A | None = None, mean: Literal[False] | None = None, variance: Literal[False] | None = None, device: _Device = None) -> _A: ...
    @overload
    def __call__(self, /, x: _A, weight: _A | None = None, bias: _A | None = None, *, eps: float = 1e-05, axis: int = -1, out: _A | None = None, mean: _A | bool | None = None, variance: _A | bool | None = None, device: _Device = None) -> tuple[_A, ...]: ...

layer_norm: _layer_norm
r"""(x − mean)/√(variance + eps)·weight + bias, over `axis` and all later axes. Where the mean is far larger than the spread, its error is that of a few f32 roundings of x."""

@type_check_only
class _layer_norm_bwd(Operator):
    @overload
    def __call__(self, /, dout: _A, x: _A, mean: _A, variance: _A, weight: _A | None = None, *, eps: float = 1e-05, axis: int = -1, dx: _A | None = None, dweight: Literal[False] | None = None, dbias: Literal[False] | None = None, device: _Device = None) -> _A: ...
    @overload
    def __call__(self, /, dout: _A, x: _A, mean: _A, variance: _A, weight: _A | None = None, *, eps: float = 1e-05, axis: int = -1, dx: _A | None = None, dweight: _A | bool | None = None, dbias: _A | bool | None = None, device: _Device = None) -> tuple[_A, ...]: ...

layer_norm_bwd: _layer_norm_bwd
r"""The gradients of `layer_norm`. With r = 1/√(variance + eps), n = (x − mean)·r and g = dout·weight: dx = r·(g − mean(g) − n·mean(g·n)) in each row, and dweight = Σ dout·n and dbias = Σ dout over the rows."""

@type_check_only
class _rms_norm(Operator):
    def __call__(self, /, x: _A, weight: _A | None = None, *, eps: float = 1e-06, out: _A | None = None, device: _Device = None) -> _A: ...

rms_norm: _rms_norm
r"""x/√(mean(x²) + eps)·weight, over the last axis."""

@type_check_only
class _rms_norm_bwd(Operator):
    @overload
    def __call__(self, /, dout: _A, x: _A, weight: _A | None = None, *, eps: float = 1e-06, dx: _A | None = None, dweight: Literal[False] | None = None, device: _Device = None) -> _A: ...
    @overload
    def __call__(self, /, dout: _A, x: _A, weight: _A | None = None, *, eps: float = 1e-06, dx: _A | None = None, dweight: _A | bool | None = None, device: _Device = None) -> tuple[_A, ...]: ...

rms_norm_bwd: _rms_norm_bwd
r"""The gradients of `rms_norm`. With r = 1/√(mean(x²) + eps), n = x·r and g = dout·weight: dx = r·(g − n·mean(g·n)) in each row, and dweight = Σ dout·n over the rows."""

@type_check_only
class _add_rms_norm(Operator):
    def __call__(self, /, x: _A, residual: _A, weight: _A | None = None, *, eps: float = 1e-06, out: _A | None = None, sum: _A | None = None, device: _Device = None) -> tuple[_A, _A]: ...

add_rms_norm: _add_rms_norm
r"""sum = x + residual, and out is `rms_norm` of that sum before it is rounded."""

@type_check_only
class _softmax(Operator):
    def __call__(self, /, x: _A, *, axis: int = -1, out: _A | None = None, device: _Device = None) -> _A: ...

softmax: _softmax
r"""exp(x − max)/Σ exp(x − max) along `axis`. An element of −inf gives 0. A row that holds NaN or +inf, or nothing but −inf, gives NaN throughout."""

@type_check_only
class _softmax_bwd(Operator):
    def __call__(self, /, dout: _A, out: _A, *, axis: int = -1, dx: _A | None = None, device: _Device = None) -> _A: ...

softmax_bwd: _softmax_bwd
r"""The gradient of `softmax`: dx = out·(dout − Σ dout·out), summed along `axis`."""

@type_check_only
class _log_softmax(Operator):
    def __call__(self, /, x: _A, *, axis: int = -1, out: _A | None = None, device: _Device = None) -> _A: ...

log_softmax: _log_softmax
r"""x − max − log Σ exp(x − max) along `axis`. An element of −inf stays −inf. A row that holds NaN or +inf, or nothing but −inf, gives NaN throughout."""

@type_check_only
class _log_softmax_bwd(Operator):
    def __call__(self, /, dout: _A, out: _A, *, axis: int = -1, dx: _A | None = None, device: _Device = None) -> _A: ...

log_softmax_bwd: _log_softmax_bwd
r"""The gradient of `log_softmax`: dx = dout − exp(out)·Σ dout, summed along `axis`."""

@type_check_only
class _rope(Operator):
    def __call__(self, /, x: _A, positions: _A, cos: _A, sin: _A, *, style: Literal["half", "interleaved"] = "half", out: _A | None = None, device: _Device = None) -> _A: ...

rope: _rope
r"""Turns each pair (a, b) of every head into (a·cos − b·sin, b·cos + a·sin). A position outside 0 to P − 1 is an index fault."""

@type_check_only
class _rope_bwd(Operator):
    def __call__(self, /, dout: _A, positions: _A, cos: _A, sin: _A, *, style: Literal["half", "interleaved"] = "half", dx: _A | None = None, device: _Device = None) -> _A: ...

rope_bwd: _rope_bwd
r"""The gradient of `rope`: turns each pair (a, b) into (a·cos + b·sin, b·cos − a·sin)."""

@type_check_only
class _matmul(Operator):
    def __call__(self, /, a: _A, b: _A, bias: _A | None = None, *, transpose_a: bool = False, transpose_b: bool = False, activation: Literal["identity", "relu", "relu6", "sigmoid", "tanh", "silu", "gelu", "gelu_tanh"] = "identity", out: _A | None = None, device: _Device = None) -> _A: ...

matmul: _matmul
r"""activation(a·b + bias). Products are summed in f32, without TF32, and the result is rounded once, after the activation. i8 gives i32 exactly: the sum and the bias wrap round in 32 bits, and then the activation, which must be identity, relu or relu6, clamps that integer."""

@type_check_only
class _attention(Operator):
    @overload
    def __call__(self, /, q: _A, k: _A, v: _A, mask: _A | None = None, *, causal: bool = False, scale: float | None = None, out: _A | None = None, lse: Literal[False] | None = None, device: _Device = None) -> _A: ...
    @overload
    def __call__(self, /, q: _A, k: _A, v: _A, mask: _A | None = None, *, causal: bool = False, scale: float | None = None, out: _A | None = None, lse: _A | bool | None = None, device: _Device = None) -> tuple[_A, ...]: ...

attention: _attention
r"""softmax(scale·q·kᵀ + mask)·v for each head, in memory that is linear in S and T. Query head h reads key head h/(Hq/Hkv). `mask` and `causal` may be used together. A query that sees no key, or only logits of −inf, gives 0 and an lse of −inf. Probabilities may be rounded to the dtype of q. A key or value that is not finite may also turn queries that cannot see it into NaN."""

@type_check_only
class _attention_bwd(Operator):
    def __call__(self, /, dout: _A, q: _A, k: _A, v: _A, out: _A, lse: _A, mask: _A | None = None, *, causal: bool = False, scale: float | None = None, dq: _A | None = None, dk: _A | None = None, dv: _A | None = None, device: _Device = None) -> tuple[_A, _A, _A]: ...

attention_bwd: _attention_bwd
r"""The gradients of `attention`, in memory that is linear in S and T. With p = exp(logits − lse) and ds = scale·p·(dout·vᵀ − Σ dout·out): dq = ds·k, dk = dsᵀ·q and dv = pᵀ·dout, the last two summed over the heads of a group. p is 0 where a key is hidden or lse is −inf. The mask gets no gradient. p, ds and each head's share of dk and dv may be rounded to the dtype of q. An input that is not finite may also turn the gradients of pairs that are hidden into NaN."""

@type_check_only
class _attention_varlen(Operator):
    @overload
    def __call__(self, /, q: _A, k: _A, v: _A, cu_seqlens_q: _A, cu_seqlens_k: _A, *, causal: bool = False, scale: float | None = None, max_seqlen_q: int | None = None, max_seqlen_k: int | None = None, out: _A | None = None, lse: Literal[False] | None = None, device: _Device = None) -> _A: ...
    @overload
    def __call__(self, /, q: _A, k: _A, v: _A, cu_seqlens_q: _A, cu_seqlens_k: _A, *, causal: bool = False, scale: float | None = None, max_seqlen_q: int | None = None, max_seqlen_k: int | None = None, out: _A | None = None, lse: _A | bool | None = None, device: _Device = None) -> tuple[_A, ...]: ...

attention_varlen: _attention_varlen
r"""`attention` within each of B packed sequences, which may be empty. Rows of q from cu_seqlens_q[B] on give 0 and an lse of −inf, and rows of k and v from cu_seqlens_k[B] on may hold anything. It is a length fault if running sums do not start at 0, fall, or pass N or M, or if a sequence is longer than `max_seqlen_q` or `max_seqlen_k`."""

@type_check_only
class _attention_varlen_bwd(Operator):
    def __call__(self, /, dout: _A, q: _A, k: _A, v: _A, out: _A, lse: _A, cu_seqlens_q: _A, cu_seqlens_k: _A, *, causal: bool = False, scale: float | None = None, max_seqlen_q: int | None = None, max_seqlen_k: int | None = None, dq: _A | None = None, dk: _A | None = None, dv: _A | None = None, device: _Device = None) -> tuple[_A, _A, _A]: ...

attention_varlen_bwd: _attention_varlen_bwd
r"""`attention_bwd` within each of B packed sequences. Rows past the last sequence may hold anything, and their gradients are 0. The faults are those of `attention_varlen`."""

@type_check_only
class _kv_cache_write(Operator):
    def __call__(self, /, k: _A, v: _A, slots: _A, k_cache: _A, v_cache: _A, *, device: _Device = None) -> None: ...

kv_cache_write: _kv_cache_write
r"""Stores each token's keys and values at its slot. Slot −1 is skipped, and any other outside the cache is an index fault. What a slot that is named twice holds is unspecified."""

@type_check_only
class _paged_attention(Operator):
    def __call__(self, /, q: _A, k_cache: _A, v_cache: _A, block_tables: _A, cu_seqlens_q: _A, kv_lens: _A, *, scale: float | None = None, out: _A | None = None, device: _Device = None) -> _A: ...

paged_attention: _paged_attention
r"""softmax(scale·q·kᵀ)·v over a paged cache, for prefill, decode and draft rows in one call. It is causal: a sequence's last new token sees all of its keys, the one before sees one fewer, and so on. Query head h reads cache head h/(Hq/Hkv). Rows of q from cu_seqlens_q[B] on give 0. Probabilities may be rounded to the dtype of q. A row whose logits are all −inf gives 0. A value that is not finite may also turn the earlier new tokens of its sequence into NaN.

It is a length fault if cu_seqlens_q does not start at 0, falls or passes T, or if a sequence with new tokens is shorter than their number or longer than M pages. A needed page outside the cache is an index fault. Table entries that are not needed, and places past a sequence's end, may hold anything."""

@type_check_only
class _speculate_pre_process(Operator):
    def __call__(self, /, input_ids: _A, seq_lens: _A, draft_tokens: _A, seq_lens_encoder: _A, *, token_num: int, ids_remove_padding: _A | None = None, batch_id_per_token: _A | None = None, cu_seqlens_q: _A | None = None, cu_seqlens_k: _A | None = None, cu_seq_lens_q_output: _A | None = None, batch_id_per_token_output: _A | None = None, real_output_token_num: _A | None = None, device: _Device = None) -> tuple[_A, _A, _A, _A, _A, _A, _A]: ...

speculate_pre_process: _speculate_pre_process
r"""Packs a batch that mixes prefill and the checking of drafts. Row b gives its first seq_lens[b] tokens: from draft_tokens if D > 0 and seq_lens_encoder[b] ≤ 0, else from input_ids. Its output length is 0 if it is empty, 1 if its encoder length is not 0, and otherwise its length. A wrong token_num, a negative length or one beyond its source row is a length fault."""

@type_check_only
class _fp8_quant(Operator):
    def __call__(self, /, x: _A, *, block_rows: int = 1, pow2: bool = False, q: _A | None = None, scale: _A | None = None, device: _Device = None) -> tuple[_A, _A]: ...

fp8_quant: _fp8_quant
r"""For each block of `block_rows` × 128 elements, scale = max(amax, 1e-4)/448 and q = x/scale, where amax is the block's largest magnitude. Both are f32 divisions, so every device gives the same bits. Blocks at the edges may be partial. A NaN makes its block's scale and q NaN. An infinity makes the scale infinite, and its own q NaN."""

@type_check_only
class _fp8_dequant(Operator):
    def __call__(self, /, q: _A, scale: _A, *, block_rows: int = 1, dtype: _DType = "bf16", out: _A | None = None, device: _Device = None) -> _A: ...

fp8_dequant: _fp8_dequant
r"""q times its block's scale, in f32."""

@type_check_only
class _fp8_gemm(Operator):
    def __call__(self, /, a: _A, a_scale: _A, b: _A, b_scale: _A, c: _A | None = None, *, dtype: _DType = "bf16", out: _A | None = None, device: _Device = None) -> _A: ...

fp8_gemm: _fp8_gemm
r"""c + Σ a_scale·b_scale·(a·bᵀ) over the blocks of 128 along K. Within a block a device may add at the precision of its matrix units, which keep at least 13 bits of fraction. The blocks and c are summed in f32. It is fastest where K is dense in a and b."""

@type_check_only
class _fp8_gemm_grouped(Operator):
    def __call__(self, /, a: _A, a_scale: _A, b: _A, b_scale: _A, group: _A, *, dtype: _DType = "bf16", out: _A | None = None, device: _Device = None) -> _A: ...

fp8_gemm_grouped: _fp8_gemm_grouped
r"""`fp8_gemm` of each row m with b[group[m]]. Padding gives 0, whatever a holds there. The rows from each multiple of 128 up to the next are padding or of one group, as `moe_permute` lays them out; two groups there are a grouping fault. A group below −1 or from G on is an index fault. The host never reads `group`."""

@type_check_only
class _fp8_gemm_masked(Operator):
    def __call__(self, /, a: _A, a_scale: _A, b: _A, b_scale: _A, rows: _A, *, dtype: _DType = "bf16", out: _A | None = None, device: _Device = None) -> _A: ...

fp8_gemm_masked: _fp8_gemm_masked
r"""`fp8_gemm` of the first rows[g] rows of each group g with b[g]. The other rows of out are 0, whatever a holds there. A count below 0 or above M is a length fault. The host never reads `rows`."""

@type_check_only
class _matmul_grouped(Operator):
    def __call__(self, /, a: _A, b: _A, group: _A, *, out: _A | None = None, device: _Device = None) -> _A: ...

matmul_grouped: _matmul_grouped
r"""Each row m of a times the transpose of b[group[m]], summed in f32. Padding gives 0, whatever a holds there. For a's gradient, pass dout and b with its last two axes swapped. The rows from each multiple of 128 up to the next are padding or of one group, as `moe_permute` lays them out; two groups there are a grouping fault. A group below −1 or from G on is an index fault. The host never reads `group`."""

@type_check_only
class _matmul_grouped_wgrad(Operator):
    def __call__(self, /, dout: _A, a: _A, group: _A, dout_scale: _A | None = None, a_scale: _A | None = None, *, groups: int, db: _A | None = None, device: _Device = None) -> _A: ...

matmul_grouped_wgrad: _matmul_grouped_wgrad
r"""db[g] = doutᵀ·a over the rows of group g, summed in f32: the gradient of b in `matmul_grouped`. A group without rows gets 0, and padding never counts. In f8e4m3 the blocks run down the columns and are summed as in `fp8_gemm`: give `fp8_quant` the transpose, and pass the transposes of its results. Padding shares its block's scale, so it must be 0 when it is quantised, as `moe_permute` and the grouped products leave it. The rows from each multiple of 128 up to the next are padding or of one group, as `moe_permute` lays them out; two groups there are a grouping fault. A group below −1 or from G on is an index fault. The host never reads `group`."""

@type_check_only
class _moe_route(Operator):
    def __call__(self, /, logits: _A, *, k: int, renormalize: bool = False, experts: _A | None = None, weights: _A | None = None, device: _Device = None) -> tuple[_A, _A]: ...

moe_route: _moe_route
r"""Each token's k experts with the largest logits, in the order of `topk`, and their shares of the softmax of its logits. With `renormalize` the softmax is over those k."""

@type_check_only
class _moe_route_bwd(Operator):
    def __call__(self, /, dweights: _A, logits: _A, experts: _A, *, renormalize: bool = False, dlogits: _A | None = None, device: _Device = None) -> _A: ...

moe_route_bwd: _moe_route_bwd
r"""The gradient of `moe_route`'s weights, for the experts that it chose. One outside 0 to E − 1 is an index fault. With `renormalize`, the logits of the others get 0."""

@type_check_only
class _moe_permute(Operator):
    @overload
    def __call__(self, /, x: _A, experts: _A, weights: _A | None = None, *, num_experts: int, out: _A | None = None, group: _A | None = None, rows: _A | None = None, scale: Literal[False] | None = None, counts: Literal[False] | None = None, device: _Device = None) -> tuple[_A, _A, _A]: ...
    @overload
    def __call__(self, /, x: _A, experts: _A, weights: _A | None = None, *, num_experts: int, out: _A | None = None, group: _A | None = None, rows: _A | None = None, scale: _A | bool | None = None, counts: _A | bool | None = None, device: _Device = None) -> tuple[_A, ...]: ...

moe_permute: _moe_permute
r"""A copy of a token's row for each of its choices, ordered by expert and then as in `experts`. Each expert's rows are padded with zeros to a multiple of 128, and one without rows takes none. M is the most that any routing needs, so the host reads nothing; the rest is padding too. An expert below −1 or from E on is an index fault."""

@type_check_only
class _moe_permute_bwd(Operator):
    @overload
    def __call__(self, /, dout: _A, rows: _A, dscale: _A | None = None, *, dx: _A | None = None, dweights: Literal[False] | None = None, device: _Device = None) -> _A: ...
    @overload
    def __call__(self, /, dout: _A, rows: _A, dscale: _A | None = None, *, dx: _A | None = None, dweights: _A | bool | None = None, device: _Device = None) -> tuple[_A, ...]: ...

moe_permute_bwd: _moe_permute_bwd
r"""The gradients of `moe_permute`'s x and weights: dx[t] = Σ dout[rows[t, j]], summed in f32, and dweights = dscale[rows], or 0 where unrouted. A row of −1 is skipped, and any other outside 0 to M − 1 is an index fault."""

@type_check_only
class _moe_unpermute(Operator):
    def __call__(self, /, x: _A, rows: _A, weights: _A | None = None, *, out: _A | None = None, device: _Device = None) -> _A: ...

moe_unpermute: _moe_unpermute
r"""out[t] = Σ weights[t, j]·x[rows[t, j]], summed in f32. A row of −1 is skipped, and any other outside 0 to M − 1 is an index fault."""

@type_check_only
class _moe_unpermute_bwd(Operator):
    @overload
    def __call__(self, /, dout: _A, rows: _A, x: _A, weights: _A | None = None, *, dx: _A | None = None, dweights: Literal[False] | None = None, device: _Device = None) -> _A: ...
    @overload
    def __call__(self, /, dout: _A, rows: _A, x: _A, weights: _A | None = None, *, dx: _A | None = None, dweights: _A | bool | None = None, device: _Device = None) -> tuple[_A, ...]: ...

moe_unpermute_bwd: _moe_unpermute_bwd
r"""The gradients of `moe_unpermute`: dx[rows[t, j]] = weights[t, j]·dout[t], with 0 in the other rows, and dweights[t, j] = dout[t]·x[rows[t, j]], or 0 where unrouted. A row that is named twice is a grouping fault. A row of −1 is skipped, and any other outside 0 to M − 1 is an index fault."""

@type_check_only
class _fused_swiglu_scale_fp8_quant(Operator):
    def __call__(self, /, x: _A, scale: _A, *, pow2: bool = False, q: _A | None = None, q_scale: _A | None = None, device: _Device = None) -> tuple[_A, _A]: ...

fused_swiglu_scale_fp8_quant: _fused_swiglu_scale_fp8_quant
r"""`fp8_quant` in blocks of 1×128 of what `fused_swiglu_scale` gives, which stays in f32 between the two."""

@type_check_only
class _fused_moe(Operator):
    def __call__(self, /, x: _A, gate: _A, w1: _A, w2: _A, *, k: int, renormalize: bool = False, out: _A | None = None, device: _Device = None) -> _A: ...

fused_moe: _fused_moe
r"""Σ weight·w2[e]·swiglu(w1[e]·x) over the experts e and weights that `moe_route` gives a token. It is `moe_permute`, `matmul_grouped`, `fused_swiglu_scale`, `matmul_grouped` and `moe_unpermute`, so each step may round to x's dtype."""

@type_check_only
class _speculate_verify(Operator):
    def __call__(self, /, target_tokens: _A, cu_seqlens: _A, draft_tokens: _A, end_tokens: _A | None = None, max_tokens: _A | None = None, *, accept_tokens: _A | None = None, accept_num: _A | None = None, stop_flags: _A | None = None, device: _Device = None) -> tuple[_A, _A, _A]: ...

speculate_verify: _speculate_verify
r"""Accepts draft tokens while they equal the target model's, then emits the target's next. `draft_tokens` is the input of [speculate_pre_process](#speculate_pre_process), and `cu_seqlens` its `cu_seq_lens_q_output`. A row with target tokens t emits t[0], and then each t[j] as long as t[j − 1] is draft_tokens[b, j]. It stops after an end token, or after max_tokens[b] tokens. So a prefill emits its one token, and an empty row none. Only the target's tokens are emitted, so sampling those keeps the target's distribution.

It is a length fault if cu_seqlens does not start at 0, falls or passes N, if a row has more than max(D, 1) target tokens, or if a limit is negative."""

@type_check_only
class _top_p_sampling(Operator):
    def __call__(self, /, probs: _A, p: _A, u: _A, *, top_k: int = 0, ids: _A | None = None, device: _Device = None) -> _A: ...

top_p_sampling: _top_p_sampling
r"""Orders a row's tokens by falling probability, and equal ones by rising index. Keeps the shortest prefix whose sum reaches p: at least one token, all if p is never reached, and at most `top_k`. Takes the first token whose running sum exceeds u times the prefix's sum, so never one of probability 0. The row need not sum to 1. A probability or u outside 0 to 1, a negative p, a NaN and a row of zeros are faults.

The sums are integers, so every device gives the same token. With b = 62 − ⌈log₂ V⌉, each probability, and min(p, V), is multiplied by 2ᵇ and rounded up. The running sum must exceed ⌊total·⌊u·2³¹⌋/2³¹⌋, or total − 1 if u is 1."""

@type_check_only
class _weight_quant(Operator):
    def __call__(self, /, w: _A, *, bits: int, group: int = 128, q: _A | None = None, scale: _A | None = None, device: _Device = None) -> tuple[_A, _A]: ...

weight_quant: _weight_quant
r"""Symmetric integer weights for [weight_only_linear](#weight_only_linear). For each group, scale = amax/127 with 8 bits and amax/7 with 4, or 1 if that is 0. q is w/scale, rounded to nearest even and kept within ±127 or ±7. Both are f32 divisions, so every device gives the same bits. A row's last group may be partial. A NaN or an infinity goes into its group's scale, and that group's q is 0.

With 4 bits, byte j of a row has element 2j in its low half and element 2j + 1 in its high half, each in two's complement. If K is odd, the last half is 0."""

@type_check_only
class _weight_only_linear(Operator):
    def __call__(self, /, x: _A, q: _A, scale: _A, bias: _A | None = None, *, bits: int, group: int = 128, activation: Literal["identity", "relu", "relu6", "sigmoid", "tanh", "silu", "gelu", "gelu_tanh"] = "identity", out: _A | None = None, device: _Device = None) -> _A: ...

weight_only_linear: _weight_only_linear
r"""activation(x·wᵀ + bias), where w is q times its group's scale, in the layout of [weight_quant](#weight_quant). Neither x nor w is rounded to fewer bits: products are summed in f32, and the result is rounded once. A kernel may scale each weight or each group's sum, so an infinite x or scale may give NaN. q may hold −128 or −8, and a spare half byte is ignored."""

@type_check_only
class _quantize_linear(Operator):
    def __call__(self, /, x: _A, scale: _A, zero_point: _A | None = None, *, axis: int = 1, block_size: int = 0, dtype: _DType | None = None, saturate: bool = True, out: _A | None = None, device: _Device = None) -> _A: ...

quantize_linear: _quantize_linear
r"""ONNX's QuantizeLinear: x/scale + zero_point, where an integer result has the quotient rounded to nearest even first. It saturates, and NaN becomes the integer 0. Both steps are in f32, whatever the dtypes, so every device gives the same bits. The last block may be partial."""

@type_check_only
class _dequantize_linear(Operator):
    def __call__(self, /, x: _A, scale: _A, zero_point: _A | None = None, *, axis: int = 1, block_size: int = 0, dtype: _DType | None = None, out: _A | None = None, device: _Device = None) -> _A: ...

dequantize_linear: _dequantize_linear
r"""ONNX's DequantizeLinear: (x − zero_point)·scale. The difference is rounded to f32, and so is the product, before it takes the result's dtype. The last block may be partial."""

@type_check_only
class _conv2d(Operator):
    def __call__(self, /, x: _A, weight: _A, bias: _A | None = None, *, strides: _Ints | None = None, paddings: _Ints | None = None, dilations: _Ints | None = None, groups: int = 1, out: _A | None = None, device: _Device = None) -> _A: ...

conv2d: _conv2d
r"""The cross-correlation of x, padded with zeros, with weight, plus bias. The shape is always NCHW: channels-last is a matter of each tensor's strides. Products are summed in f32, without TF32, and the result is rounded once. Values in lists are below 2³¹. It is left open whether a weight that is not finite makes NaN of the padding."""

@type_check_only
class _fused_conv2d_add_act(Operator):
    def __call__(self, /, x: _A, weight: _A, bias: _A | None = None, residual: _A | None = None, *, strides: _Ints | None = None, paddings: _Ints | None = None, dilations: _Ints | None = None, groups: int = 1, activation: Literal["identity", "relu", "relu6", "sigmoid", "tanh", "silu", "gelu", "gelu_tanh"] = "identity", out: _A | None = None, device: _Device = None) -> _A: ...

fused_conv2d_add_act: _fused_conv2d_add_act
r"""activation(conv2d(x, weight, bias) + residual), rounded once, after the activation. A weight that was packed for this operator or for conv2d serves both, at any size of batch and image."""

@type_check_only
class _conv2d_bwd(Operator):
    def __call__(self, /, dout: _A, x: _A, weight: _A, *, strides: _Ints | None = None, paddings: _Ints | None = None, dilations: _Ints | None = None, groups: int = 1, dx: _A | bool | None = None, dweight: _A | bool | None = None, dbias: _A | bool | None = None, device: _Device = None) -> tuple[_A, ...]: ...

conv2d_bwd: _conv2d_bwd
r"""The gradients of conv2d, each summed in f32 and rounded once. It is left open whether an input that is not finite makes NaN of results that meet it only through padding, or through the gaps that strides leave."""

@type_check_only
class _conv_transpose(Operator):
    def __call__(self, /, x: _A, weight: _A, bias: _A | None = None, *, strides: _Ints | None = None, paddings: _Ints | None = None, output_paddings: _Ints | None = None, dilations: _Ints | None = None, groups: int = 1, out: _A | None = None, device: _Device = None) -> _A: ...

conv_transpose: _conv_transpose
r"""A transposed convolution in two or three dimensions, plus bias: each element of x adds its product with a kernel to a window of the result. Products are summed in f32 and rounded once. It is left open how far a weight that is not finite spreads NaN within its channel, and such an x among its neighbours."""

@type_check_only
class _elementwise_chain(Operator):
    def __call__(self, /, x1: _A | float, x2: _A | float | None = None, x3: _A | float | None = None, x4: _A | float | None = None, x5: _A | float | None = None, x6: _A | float | None = None, x7: _A | float | None = None, x8: _A | float | None = None, *, program: _Ints, encoding: int, dtype: _DType, out: _A | None = None, device: _Device = None) -> _A: ...

elementwise_chain: _elementwise_chain
r"""Several elementwise operators in one pass, as a graph fuses them. A step applies an operator on floats, a logical one or a cast to operands and earlier steps. The last may instead be `sum`, `mean`, `max` or `min` over the last axes. A step's result is an f32 or a bool, unless the step says that it is rounded to 16 bits. `chain/program.h`, which is installed with the GPU sources, defines the program."""

@type_check_only
class _max_pool2d(Operator):
    @overload
    def __call__(self, /, x: _A, *, kernel: _Ints, strides: _Ints | None = None, paddings: _Ints | None = None, dilations: _Ints | None = None, ceil_mode: bool = False, out: _A | None = None, indices: Literal[False] | None = None, device: _Device = None) -> _A: ...
    @overload
    def __call__(self, /, x: _A, *, kernel: _Ints, strides: _Ints | None = None, paddings: _Ints | None = None, dilations: _Ints | None = None, ceil_mode: bool = False, out: _A | None = None, indices: _A | bool | None = None, device: _Device = None) -> tuple[_A, ...]: ...

max_pool2d: _max_pool2d
r"""The largest element of each window. On each axis, window o has the places o·stride − before + k·dilation for k < kernel, without those outside the image. There are ⌊(length + before + after − (kernel − 1)·dilation − 1)/stride⌋ + 1 windows. `ceil_mode` rounds up instead, and then drops the last if it would start past the image. No window is empty: an axis with padding before it needs a dilation of at most its length. The maximum is the first NaN in row-major order, or else the first of equal elements; but of zeros, `out` may have either sign."""

@type_check_only
class _max_pool2d_bwd(Operator):
    def __call__(self, /, dout: _A, x: _A, *, kernel: _Ints, strides: _Ints | None = None, paddings: _Ints | None = None, dilations: _Ints | None = None, ceil_mode: bool = False, dx: _A | None = None, device: _Device = None) -> _A: ...

max_pool2d_bwd: _max_pool2d_bwd
r"""The gradient of `max_pool2d`. An element of dx is the sum of dout over the windows whose `indices` name it, and 0 if there are none."""

@type_check_only
class _avg_pool2d(Operator):
    def __call__(self, /, x: _A, *, kernel: _Ints, strides: _Ints | None = None, paddings: _Ints | None = None, ceil_mode: bool = False, count_include_pad: bool = True, divisor: int = 0, out: _A | None = None, device: _Device = None) -> _A: ...

avg_pool2d: _avg_pool2d
r"""The sum of each window, over the number of its places that are in the image or, with `count_include_pad`, in the padded image. What `ceil_mode` lets overhang the padding never counts. The windows are those of `max_pool2d`."""

@type_check_only
class _avg_pool2d_bwd(Operator):
    def __call__(self, /, dout: _A, *, input_size: _Ints, kernel: _Ints, strides: _Ints | None = None, paddings: _Ints | None = None, ceil_mode: bool = False, count_include_pad: bool = True, divisor: int = 0, dx: _A | None = None, device: _Device = None) -> _A: ...

avg_pool2d_bwd: _avg_pool2d_bwd
r"""The gradient of `avg_pool2d`. An element of dx is the sum, over the windows that hold it, of dout over that window's divisor."""

@type_check_only
class _adaptive_avg_pool2d(Operator):
    def __call__(self, /, x: _A, *, size: _Ints, out: _A | None = None, device: _Device = None) -> _A: ...

adaptive_avg_pool2d: _adaptive_avg_pool2d
r"""The mean of each window. On an axis of n places that becomes m, window o runs from ⌊o·n/m⌋ up to, but without, ⌈(o + 1)·n/m⌉."""

@type_check_only
class _adaptive_avg_pool2d_bwd(Operator):
    def __call__(self, /, dout: _A, *, input_size: _Ints, dx: _A | None = None, device: _Device = None) -> _A: ...

adaptive_avg_pool2d_bwd: _adaptive_avg_pool2d_bwd
r"""The gradient of `adaptive_avg_pool2d`. An element of dx is the sum, over the windows that hold it, of dout over that window's area."""

@type_check_only
class _adaptive_max_pool2d(Operator):
    @overload
    def __call__(self, /, x: _A, *, size: _Ints, out: _A | None = None, indices: Literal[False] | None = None, device: _Device = None) -> _A: ...
    @overload
    def __call__(self, /, x: _A, *, size: _Ints, out: _A | None = None, indices: _A | bool | None = None, device: _Device = None) -> tuple[_A, ...]: ...

adaptive_max_pool2d: _adaptive_max_pool2d
r"""The maximum, as in `max_pool2d`, of each window of `adaptive_avg_pool2d`."""

@type_check_only
class _adaptive_max_pool2d_bwd(Operator):
    def __call__(self, /, dout: _A, x: _A, *, dx: _A | None = None, device: _Device = None) -> _A: ...

adaptive_max_pool2d_bwd: _adaptive_max_pool2d_bwd
r"""The gradient of `adaptive_max_pool2d`, formed as in `max_pool2d_bwd`."""

@type_check_only
class _batch_norm(Operator):
    @overload
    def __call__(self, /, x: _A, weight: _A | None = None, bias: _A | None = None, running_mean: _A | None = None, running_variance: _A | None = None, *, training: bool = False, momentum: float = 0.1, eps: float = 1e-05, unbiased: bool = True, out: _A | None = None, mean: Literal[False] | None = None, variance: Literal[False] | None = None, new_running_mean: Literal[False] | None = None, new_running_variance: Literal[False] | None = None, device: _Device = None) -> _A: ...
    @overload
    def __call__(self, /, x: _A, weight: _A | None = None, bias: _A | None = None, running_mean: _A | None = None, running_variance: _A | None = None, *, training: bool = False, momentum: float = 0.1, eps: float = 1e-05, unbiased: bool = True, out: _A | None = None, mean: _A | bool | None = None, variance: _A | bool | None = None, new_running_mean: _A | bool | None = None, new_running_variance: _A | bool | None = None, device: _Device = None) -> tuple[_A, ...]: ...

batch_norm: _batch_norm
r"""(x − mean)/√(variance + eps)·weight + bias in each channel. In training these are the mean and the biased variance of the channel's n values, as stable at a large mean as in `layer_norm`, and each new running value is (1 − momentum)·old + momentum·batch's. There `unbiased` multiplies the variance by n/(n − 1), if n > 1. With n = 0 the statistics are NaN and the running values stay. Outside training the running values are used, and stay."""

@type_check_only
class _batch_norm_bwd(Operator):
    def __call__(self, /, dout: _A, x: _A, weight: _A | None = None, *, mean: _A, variance: _A, training: bool = False, eps: float = 1e-05, dx: _A | bool | None = None, dweight: _A | bool | None = None, dbias: _A | bool | None = None, device: _Device = None) -> tuple[_A, ...]: ...

batch_norm_bwd: _batch_norm_bwd
r"""The gradients of `batch_norm`. With r = 1/√(variance + eps) and y = (x − mean)·r, over a channel's n values: dbias = Σ dout, dweight = Σ dout·y, and dx = weight·r·dout, or in training weight·r·(dout − dbias/n − y·dweight/n) with those sums in f32."""

@type_check_only
class _interpolate(Operator):
    def __call__(self, /, x: _A, *, size: _Ints, mode: Literal["nearest", "nearest_exact", "linear", "cubic"] = "nearest", align_corners: bool = False, scale_d: float = 0, scale_h: float = 0, scale_w: float = 0, out: _A | None = None, device: _Device = None) -> _A: ...

interpolate: _interpolate
r"""Resizes the spatial axes, without antialiasing. On an axis of n places that becomes m, the step r is 1/scale rounded to f32, or without a scale n/m. `linear` ignores the scale where m = n. Place o lies at s = o·r for `nearest`, (o + ½)·r for `nearest_exact`, and else (o + ½)·r − ½, which `linear` raises to at least 0. With `align_corners` scales are ignored, r = (n − 1)/(m − 1) or 0 for m = 1, and s = o·r. Each of these operations is rounded to f32, and none is fused. With i = min(⌊s⌋, n − 1) and t = min(s − i, 1), the nearest modes take x[i]; `linear` takes (1 − t)·x[i] + t·x[i + 1]; and `cubic` weighs x[i − 1] to x[i + 2] by Keys' kernel with a = −¾. Places outside the axis are clamped to it. A weight of 0 still multiplies, and so passes a NaN on."""

@type_check_only
class _pad(Operator):
    def __call__(self, /, x: _A, *, paddings: _Ints, mode: Literal["constant", "reflect", "replicate", "circular"] = "constant", value: float = 0, out: _A | None = None, device: _Device = None) -> _A: ...

pad: _pad
r"""Lengthens axes, or crops them where a padding is negative. On an axis of n places, of which cropping leaves k ≥ 0, place o of out is place i = o − before of x. Where i < 0 or i ≥ n, `constant` gives `value`; `reflect` takes place −i or 2(n − 1) − i, and adds less than n at each end; `replicate` takes 0 or n − 1; and `circular` takes i + k or i − k, and adds at most k at each end."""

@type_check_only
class _nms(Operator):
    def __call__(self, /, boxes: _A, scores: _A, categories: _A | None = None, *, threshold: float, indices: _A | None = None, count: _A | None = None, device: _Device = None) -> tuple[_A, _A]: ...

nms: _nms
r"""Non-maximum suppression. Takes the boxes by falling score, with NaN first and equal scores by lower index, and keeps each unless its IoU with one that was kept exceeds `threshold`. A box's area is (x2 − x1)·(y2 − y1). Two boxes share I = w·h, where w = max(min(x2) − max(x1), 0) and h likewise, and their IoU is I/((area + area) − I). Each operation is correctly rounded to f32 and none is fused, so that every device keeps the same boxes. An IoU of NaN suppresses nothing."""

@type_check_only
class _addcmul(Operator):
    def __call__(self, /, x: _A, y: _A, z: _A | float, *, alpha: float = 1, out: _A | None = None, device: _Device = None) -> _A: ...

addcmul: _addcmul
r"""x + alpha·y·z."""

@type_check_only
class _addcdiv(Operator):
    def __call__(self, /, x: _A, y: _A, z: _A | float, *, alpha: float = 1, out: _A | None = None, device: _Device = None) -> _A: ...

addcdiv: _addcdiv
r"""x + alpha·y/z."""

@type_check_only
class _lerp(Operator):
    def __call__(self, /, x: _A, y: _A, weight: _A | float, *, out: _A | None = None, device: _Device = None) -> _A: ...

lerp: _lerp
r"""x + weight·(y − x) where |weight| < ½, and else y + (weight − 1)·(y − x), so that the weights 0 and 1 give finite ends exactly."""
