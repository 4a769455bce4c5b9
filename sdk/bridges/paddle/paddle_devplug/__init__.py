"""devplug as a device of PaddlePaddle.

`paddle.set_device("devplug:0")` works without this module, which adds devplug's own operators.
"""

import ctypes
from typing import Any, NamedTuple, SupportsInt

import _paddle_devplug_start
import paddle

__all__ = [
    "SpeculatePreProcessResult",
    "fused_swiglu_scale",
    "speculate_pre_process",
    "stream_handle",
    "swiglu",
]


# What Paddle's own extensions call, which its stubs leave out.
_core: Any = paddle.base.core
_c_ops: Any = paddle._C_ops


def _add_operators() -> None:
    if _paddle_devplug_start.failure:
        raise ImportError(f"Paddle has no devplug device: {_paddle_devplug_start.failure}")
    library = str(_paddle_devplug_start.LIBRARY)
    ctypes.CDLL(library).paddle_devplug_add_operators()
    _core.load_op_meta_info_and_register_op(library)


_add_operators()


def _run(name: str, *arguments: object) -> list[paddle.Tensor]:
    outputs: list[paddle.Tensor] = _c_ops._run_custom_op(f"devplug_{name}", *arguments)
    return outputs


def stream_handle(index: int) -> int:
    """The address of the dp_stream that is Paddle's current stream on devplug:index."""
    count = _core.get_custom_device_count("devplug")
    if not 0 <= index < count:
        raise ValueError(f"there is no devplug:{index}, for the devices end at devplug:{count - 1}")
    return int(_core._get_current_custom_device_stream("devplug", index).raw_stream)


def swiglu(
    x: paddle.Tensor, y: paddle.Tensor | None = None, bias: paddle.Tensor | None = None
) -> paddle.Tensor:
    """g·σ(g)·v, after adding `bias` to x. g and v are x and y, or the halves of x's last axis."""
    return paddle.nn.functional.swiglu(x if bias is None else x + bias, y)


def fused_swiglu_scale(x: paddle.Tensor, scale: paddle.Tensor) -> paddle.Tensor:
    """`swiglu` of x[R, 2H], times each row's scale: [R] or [R, 1], in float32 or x's dtype."""
    return _run("fused_swiglu_scale", x, scale)[0]


class SpeculatePreProcessResult(NamedTuple):
    """The packed tokens in int64, and six tensors of int32 that describe them."""

    ids_remove_padding: paddle.Tensor
    batch_id_per_token: paddle.Tensor
    cu_seqlens_q: paddle.Tensor
    cu_seqlens_k: paddle.Tensor
    cu_seq_lens_q_output: paddle.Tensor
    batch_id_per_token_output: paddle.Tensor
    real_output_token_num: paddle.Tensor


def speculate_pre_process(
    token_num: SupportsInt,
    input_ids: paddle.Tensor,
    seq_lens: paddle.Tensor,
    draft_tokens: paddle.Tensor,
    seq_lens_encoder: paddle.Tensor,
    seq_lens_decoder: paddle.Tensor | None,
) -> SpeculatePreProcessResult:
    """Packs a batch that mixes prefill and the checking of drafts. The arguments are FastDeploy's.

    `token_num` is the sum of `seq_lens`, and `seq_lens_decoder` is not used. The lengths may also
    be columns, [B, 1].
    """
    seq_lens, seq_lens_encoder = _as_vector(seq_lens), _as_vector(seq_lens_encoder)
    tensors = input_ids, seq_lens, draft_tokens, seq_lens_encoder
    return SpeculatePreProcessResult(*_run("speculate_pre_process", *tensors, int(token_num)))


def _as_vector(lengths: paddle.Tensor) -> paddle.Tensor:
    return lengths.reshape([-1]) if list(lengths.shape[1:]) == [1] else lengths
