"""Weights that keep their GGUF blocks, and are decoded each time that they are used."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, Self

import torch
from torch import nn
from torch.nn import functional
from torch.utils._pytree import tree_leaves, tree_map_only

from weightcast import _core, arrays
from weightcast.errors import UsageError
from weightcast.options import run_of
from weightcast.torch.decoders import DECODERS

aten: Any = torch.ops.aten

_NO_VALUES = (
    "a packed weight has no values in memory to point at, as save_pretrained, safetensors and "
    "accelerate's dispatch_model need; write it with weightcast.save(model.state_dict(), "
    "'model.gguf'), or load it with packed=False"
)
_SEE_DECODED = (
    torch.Tensor.numpy,
    torch.Tensor.tolist,
    torch.Tensor.__array__,
    torch.Tensor.__dlpack__,
)


def decode(blocks: torch.Tensor, packed_type: str) -> torch.Tensor:
    """Whole blocks as a vector of float32, on their device."""
    weights, size = _core.block_of(packed_type)
    count = blocks.numel() // size * weights
    if count == 0 or blocks.is_meta:
        return blocks.new_empty(count, dtype=torch.float32)
    if not blocks.is_cpu and packed_type in DECODERS:
        return DECODERS[packed_type](blocks.reshape(-1, size)).reshape(-1)
    values = torch.empty(count, dtype=torch.float32, device="cpu")
    source = _core.borrow(arrays.bytes_of_torch(blocks), packed_type, [count]).decoded()
    run = run_of({"threads": torch.get_num_threads()})
    _core.read([(packed_type, source, arrays.bytes_of_torch(values))], run)
    return values.to(blocks.device)


def _refuse_to_change(operation: object) -> None:
    raise UsageError(f"{operation} would change a packed weight; load it with packed=False")


class _Linear(torch.autograd.Function):
    """Decodes the weight again for the backward pass, where autograd would keep it decoded."""

    @staticmethod
    def forward(inputs: torch.Tensor, weight: "PackedTensor", bias: torch.Tensor | None) -> Any:
        # Detached, because autograd forbids changing a custom function's result in place if it is a
        # view.
        return functional.linear(inputs, weight.dequantize(), bias).detach()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(inputs[1])

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> Any:
        (gradient,), (weight,) = gradients, ctx.saved_tensors
        for_inputs, _, for_bias = ctx.needs_input_grad
        return (
            gradient @ weight.dequantize().to(gradient.dtype) if for_inputs else None,
            None,
            gradient.reshape(-1, gradient.shape[-1]).sum(0) if for_bias else None,
        )


def _linear(input: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> Any:
    """`functional.linear` for packed weights. The arguments keep torch's names, for keywords."""
    input, bias = tree_map_only(PackedTensor, PackedTensor.dequantize, (input, bias))
    if not isinstance(weight, PackedTensor):
        return functional.linear(input, weight, bias)
    if torch.is_grad_enabled() and input.requires_grad and weight.ndim == 2:
        return _Linear.apply(input, weight, bias)  # type: ignore[no-untyped-call]
    return functional.linear(input, weight.dequantize(), bias)


class PackedTensor(torch.Tensor):
    """Has the weight's true shape, and for `dtype` the type that it decodes to.

    Moving, casting, copying and saving keep it packed. Any other operation sees the decoded
    values, and none may change them; a slice is a copy.
    """

    blocks: torch.Tensor
    """The GGUF blocks, as uint8."""
    packed_type: str
    """Such as "Q4_K"."""

    def __new__(cls, data: torch.Tensor, requires_grad: bool = False) -> Any:
        """Acts as `nn.Parameter`, since accelerate moves a parameter by calling its class."""
        return nn.Parameter(data, requires_grad and not isinstance(data, cls))

    @staticmethod
    def from_blocks(
        blocks: torch.Tensor, packed_type: str, shape: Sequence[int], dtype: torch.dtype
    ) -> "PackedTensor":
        tensor = _without_values(shape, dtype, blocks.device)
        tensor.blocks, tensor.packed_type = blocks, packed_type
        return tensor

    @staticmethod
    def from_bytes(data: arrays.Bytes, tensor: _core.Tensor, dtype: str | None) -> "PackedTensor":
        decoded_type = getattr(torch, arrays.FRAMEWORK_NAMES[dtype or "F32"])
        return PackedTensor.from_blocks(
            torch.from_numpy(data), tensor.dtype, tensor.shape, decoded_type
        )

    def dequantize(self) -> torch.Tensor:
        return decode(self.blocks, self.packed_type).reshape(self.shape).to(self.dtype)

    def rows(self, indices: torch.Tensor) -> torch.Tensor:
        """Looks up rows as an embedding does, and decodes only those where the blocks allow it."""
        if self.shape[1] % _core.block_of(self.packed_type)[0]:
            return functional.embedding(indices, self.dequantize())
        chosen = self.blocks.reshape(len(self), -1).index_select(0, indices.reshape(-1))
        return (
            decode(chosen, self.packed_type).reshape(*indices.shape, self.shape[1]).to(self.dtype)
        )

    def share_memory_(self) -> Self:
        self.blocks.share_memory_()
        return self

    def is_shared(self) -> bool:
        return bool(self.blocks.is_shared())

    def __reduce_ex__(self, protocol: object) -> Any:
        """Overridden, like `__deepcopy__`, because torch's versions ask for the data pointer."""
        return _restore, (vars(self), tuple(self.shape), self.dtype)

    def __deepcopy__(self, memo: dict[int, Any]) -> "PackedTensor":
        return _restore(copy.deepcopy(vars(self), memo), self.shape, self.dtype)

    def _with(self, blocks: torch.Tensor, dtype: torch.dtype | None = None) -> "PackedTensor":
        with torch.inference_mode(self.is_inference()):
            return self.from_blocks(blocks, self.packed_type, self.shape, dtype or self.dtype)

    def __repr__(self) -> str:  # type: ignore[override]
        return f"PackedTensor({self.packed_type}, {list(self.shape)}, {self.dtype}, {self.device})"

    def __tensor_flatten__(self) -> tuple[list[str], tuple[str, torch.dtype]]:
        """With `__tensor_unflatten__`, makes Module.to swap the parameter and not set its data."""
        return ["blocks"], (self.packed_type, self.dtype)

    @staticmethod
    def __tensor_unflatten__(
        inner: dict[str, torch.Tensor], kinds: tuple[str, torch.dtype], shape: Any, _strides: Any
    ) -> "PackedTensor":
        return PackedTensor.from_blocks(inner["blocks"], kinds[0], shape, kinds[1])

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is torch.Tensor.__setitem__ and isinstance(args[0], cls):
            _refuse_to_change("assignment")
        if func == vars(torch._C.TensorBase)["data"].__set__ and isinstance(args[0], cls):
            if not isinstance(args[1], cls):
                _refuse_to_change("setting data")
            args[0].blocks, args[0].packed_type = args[1].blocks, args[1].packed_type
        # Caught here, since by `__torch_dispatch__` a Linear layer has transposed its weight.
        if func is functional.linear:
            return _linear(*args, **(kwargs or {}))
        if func in _SEE_DECODED:
            args = args[0].dequantize(), *args[1:]
        # The pointer would be null, which savers mistake for no data, and accelerate for a tie.
        if func in (torch.Tensor.data_ptr, torch.Tensor.storage):
            raise UsageError(_NO_VALUES)
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **(kwargs or {}))

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        kwargs = kwargs or {}
        first = args[0]
        if isinstance(first, cls):
            result = first._without_decoding(func, args[1:], kwargs)
            if result is not None:
                return result
        for i, argument in enumerate(func._schema.arguments):
            value = args[i] if i < len(args) else kwargs.get(argument.name)
            is_written = argument.alias_info and argument.alias_info.is_write
            if is_written and any(isinstance(each, cls) for each in tree_leaves(value)):
                _refuse_to_change(func)
        args, kwargs = tree_map_only(cls, cls.dequantize, (args, kwargs))
        return func(*args, **kwargs)

    def _without_decoding(self, func: Any, args: Any, kwargs: Any) -> torch.Tensor | None:
        if func in (aten.detach.default, aten.alias.default):
            return self._with(self.blocks)
        # In inference mode, torch dispatches these without decomposing them first.
        if func.overloadpacket in (aten.to, aten.contiguous, aten.type_as):
            result: torch.Tensor = func.decompose(self, *args, **kwargs)
            return result
        if func is aten.clone.default:
            return self._with(self.blocks.clone())
        if func is aten.embedding.default:
            return self.rows(args[0])
        if func is aten._to_copy.default and (kwargs.get("dtype") or self.dtype).is_floating_point:
            device, eager = kwargs.get("device") or self.device, kwargs.get("non_blocking", False)
            return self._with(self.blocks.to(device, non_blocking=eager), kwargs.get("dtype"))
        other = args[0] if func is aten.copy_.default else None
        if isinstance(other, PackedTensor) and (other.packed_type, other.shape) == (
            self.packed_type,
            self.shape,
        ):
            self.blocks.copy_(other.blocks)
            return self
        return None


def _without_values(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> PackedTensor:
    """Makes a tensor whose storage is safe to touch; torch would follow a plain wrapper's null."""
    if forbid := getattr(torch._C, "_set_storage_data_ptr_access_error_msg", None):
        tensor = torch.Tensor._make_wrapper_subclass(
            PackedTensor, shape, dtype=dtype, device=device
        )
        forbid(tensor.untyped_storage()._cdata, _NO_VALUES)
        return tensor
    # Builds without CUDA can forbid only writing, so whatever reads the storage finds one NaN.
    nans = torch.full((), torch.nan, dtype=dtype, device=device).expand(tuple(shape))
    tensor = torch.Tensor._make_subclass(PackedTensor, nans)
    torch._C._set_throw_on_mutable_data_ptr(tensor)
    return tensor


def _restore(attributes: dict[str, Any], shape: Sequence[int], dtype: torch.dtype) -> PackedTensor:
    """Files of torch.save name this function, so it must keep its name and arguments."""
    tensor = PackedTensor.from_blocks(attributes["blocks"], attributes["packed_type"], shape, dtype)
    vars(tensor).update(attributes)
    return tensor


torch.serialization.add_safe_globals([_restore])
