"""Shapes, slices and indices."""

from functools import partial

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle_cases import CASES, EDGES, add, filled
from paddle_compare import case, flags, integers, normal

# Shapes
add("concat", lambda *xs: paddle.concat(xs, -2), normal(2, 1, 3), normal(2, 0, 3), normal(2, 4, 3))
add("concat-many", lambda x: paddle.concat([x * i for i in range(11)]), normal(2))
add("stack", lambda *xs: (paddle.stack(xs), paddle.stack(xs, -1)), normal(2, 3), normal(2, 3))
add("stack-scalars", lambda *xs: paddle.stack(xs), normal(), normal())
add("unstack", lambda x: paddle.unstack(x, -2), normal(2, 3, 2))
add(
    "expand",
    lambda x, y: (x.expand([2, -1, 4]), x.expand_as(y.detach())),
    normal(3, 1),
    normal(2, 3, 5),
)
add("tile", lambda x: (x.tile([2]), x.tile([2, 1, 3]), x.tile([1, 1])), normal(2, 3))
add(
    "repeat_interleave",
    lambda x: (x.repeat_interleave(2, 0), x.repeat_interleave(3, -1), x.repeat_interleave(2)),
    normal(2, 3),
)
add(
    "repeat_interleave-counts",
    lambda x, n: x.repeat_interleave(n, 1),
    normal(2, 3),
    np.array([2, 0, 3]),
)
add("meshgrid", paddle.meshgrid, normal(2), normal(3), normal(1))
add("flip", lambda x: (x.flip(0), x.flip([-1, 0])), normal(2, 3))
add("roll", lambda x: (x.roll(4), x.roll([-1, 7], [0, -1]), x.roll(0, 1)), normal(3, 4))
add("triangles", lambda x: (x.tril(), x.tril(-1), x.triu(2)), normal(2, 3, 4))
add("pad", partial(F.pad, pad=[1, 0, 2, 1], value=1.5), normal(2, 3))
for mode in ["constant", "reflect", "replicate", "circular"]:
    for form in ["NCHW", "NHWC"]:
        add(
            f"pad-{mode}-{form}",
            partial(F.pad, pad=[1, 2, 2, 0], mode=mode, data_format=form),
            normal(2, 3, 4, 3),
        )


def assigned(key):
    def assign(x, value, *indices):
        y, z = x * 1, x * 1
        subscript = key(*indices) if callable(key) else key
        y[subscript] = value
        z[subscript] = 2.5
        return y, z

    return assign


s_ = np.s_
# Paddle makes views for these, unless FLAGS_use_stride_kernel is off or the graph is static.
VIEWS = {
    "transpose": case(lambda x: x.transpose([2, 0, 1]) * 2, normal(2, 3, 4)),
    "reshape": case(lambda x: (x.T.reshape([-1, 2]), x.flatten(1)), normal(2, 3, 4)),
    "squeeze": case(lambda x: (x.squeeze(), x.squeeze(-1), x.unsqueeze([0, 2])), normal(1, 3, 1)),
    "split": case(lambda x: x.split([1, -1, 2], 1) + x.split(2, -1), normal(2, 6)),
    "unbind": case(lambda x: x.unbind(1), normal(2, 3)),
    "slice": case(lambda x: (x[1:, -3:99], x[-1], x[0, 1], x[..., None, 2], x[2:1]), normal(3, 4)),
    "slice-steps": case(lambda x: (x[::2, 1::3], x[::-1], x[:, -1:0:-2], x[-1, ::2]), normal(3, 5)),
    "set-slice": case(assigned(s_[1:, ::2]), normal(3, 4), normal(2)),
    "set-row": case(assigned(s_[-1]), normal(3, 4), normal(1, 4)),
    "set-reversed": case(assigned(s_[::-1, 1]), normal(3, 4), normal(3)),
    "set-new-axis": case(
        assigned(s_[1, :, None]),
        normal(3, 4),
        normal(4, 1),
        reference=lambda x, v: assigned(s_[1])(x, v[:, 0]),
    ),
    "get-indices": case(
        lambda x, i: (x[i], x[:, i], x[i, :, i], x[1:, i, i], x[i[0], 1:], x[..., i[0]]),
        normal(3, 4, 5),
        np.array([[0, -1], [2, 2]]),
    ),
    "get-mask": case(lambda x, m: (x[m], x[:, m[0]], x[x > 9]), normal(3, 4, 2), flags(3, 4)),
    "set-indices": case(assigned(lambda i: (i,)), normal(4, 3), normal(3), np.array([2, 0])),
    "set-columns": case(
        assigned(lambda i: s_[1:, i]), normal(4, 3), normal(3, 2), np.array([-1, 0])
    ),
    "set-apart": case(
        assigned(lambda i: s_[i, :, i]), normal(3, 4, 3), normal(2, 4), np.array([2, 0])
    ),
    "set-mask": case(
        assigned(lambda m: m),
        normal(3, 4),
        normal(1),
        flags(3, 4),
        reference=lambda x, v, m: (filled(x, m, v), x.masked_fill(m, 2.5)),
    ),
}
CASES.update(VIEWS)

# Indices
add(
    "embedding",
    lambda i, w: (F.embedding(i, w), F.embedding(i.astype("int32"), w, 2)),
    integers(0, 4, 3, 5),
    normal(4, 3),
)
add(
    "gather",
    lambda x, i: (x.gather(i), x.gather(i, -1), x.gather(i[0], 1), x.index_select(i, 1)),
    normal(3, 4),
    np.array([2, 0, 2]),
)
add(
    "gather_nd",
    lambda x, i: (x.gather_nd(i), x.gather_nd(i[..., :1]), x.gather_nd(i[0, 0])),
    normal(3, 4, 2),
    integers(-3, 3, 2, 5, 2),
)
add(
    "index_add",
    lambda x, i, y: x.index_add(i, 1, y),
    normal(2, 4),
    np.array([3, 0, 3]),
    normal(2, 3),
)
add("scatter", paddle.scatter, normal(4, 2), np.array([3, 0]), normal(2, 2))
add(
    "scatter-sums",
    partial(paddle.scatter, overwrite=False),
    normal(4, 2),
    np.array([3, 0, 3]),
    normal(3, 2),
)
add("scatter_nd_add", paddle.scatter_nd_add, normal(3, 4, 2), integers(0, 3, 9, 2), normal(9, 2))
add(
    "take_along_axis",
    lambda x, i: (x.take_along_axis(i, 1), x.take_along_axis(i, 0, False)),
    normal(3, 4),
    integers(0, 3, 1, 3),
)
add("index_sample", paddle.index_sample, normal(3, 4), integers(0, 4, 3, 6))
add(
    "put_along_axis",
    lambda x, i, v: x.put_along_axis(i, v, 1),
    normal(2, 4),
    np.array([[3, 0], [1, 2]]),
    normal(2, 2),
)
for own in [False, True]:
    add(
        f"put_along_axis-add-{own}",
        lambda x, i, v, own=own: x.put_along_axis(i, v, 1, "add", own),
        normal(2, 4),
        np.array([[3, 3], [1, 2]]),
        normal(2, 2),
    )
    add(
        f"index_put-{own}",
        lambda x, i, v, own=own: x.index_put((i, i[:1]), v, own),
        normal(3, 4, 2),
        np.array([2, -3]),
        normal(2),
    )
add("index_put-mask", lambda x, m, v: x.index_put((m,), v), normal(3, 4, 2), flags(3, 4), normal(2))
add("nonzero", lambda x: (x.nonzero(), (x * 0 > 1).nonzero()), EDGES.reshape(3, 3))
add("masked_select", paddle.masked_select, normal(3, 4), np.array([True, False, True, True]))
