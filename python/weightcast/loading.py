"""Whole models between files and dicts of arrays."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, Unpack

from weightcast import _core, arrays
from weightcast.converting import Converting, Transforming, converting_with, transformed
from weightcast.errors import UsageError
from weightcast.model import Model, Source, Tensor, naming, native_model
from weightcast.operations import convert
from weightcast.options import PathLike, Report, check_names, run_of, without

# The most bytes that are held in RAM at once on the way to another device.
_BATCH_BYTES = 1 << 29


def split_type(dtype: object, options: Transforming, packed: bool) -> tuple[str | None, str | None]:
    """The element type that a `dtype` argument names, and the command's --type to apply first."""
    if dtype is None or (isinstance(dtype, str) and dtype == "auto"):
        return None, None
    element = arrays.type_name(dtype)
    if element is not None and not element.startswith(("F", "BF")):
        raise UsageError(f"weights are cast only to floating-point types, and not to {dtype}")
    # Rules and clamping need the cast to go through --type, which would unpack packed weights.
    if element and (options.get("rules") or options.get("clamp")):
        if packed:
            raise UsageError("with packed=True and a dtype, neither rules nor clamp can apply")
        return None, element
    return element, None if element else str(dtype)


def cast_types(model: Mapping[str, Tensor], recipe: str | None) -> dict[str, str | None]:
    """If `recipe` is a plain cast, the type that it and the rules gave each tensor."""
    is_cast = recipe is not None and arrays.type_name(recipe) is not None
    return {k: v.dtype for k, v in model.items() if is_cast and v.dtype in arrays.FRAMEWORK_NAMES}


def batches(sizes: Mapping[str, int], limit: float) -> Iterator[list[str]]:
    batch: list[str] = []
    held = 0
    for name, size in sizes.items():
        if batch and held + size > limit:
            yield batch
            batch, held = [], 0
        batch.append(name)
        held += size
    yield batch


def read_tensors(
    tensors: Mapping[str, Tensor],
    framework: arrays.Framework,
    dtypes: Mapping[str, str | None],
    device: Any,
    packed: bool,
    run: _core.Run,
    mappings: _core.Mappings | None = None,
    clamp: float | None = None,
) -> dict[str, Any]:
    """Tied tensors of one type are read once, and stay one array."""
    first_names: dict[object, str] = {}
    twins: dict[str, str] = {}
    held: dict[str, _core.Tensor] = {}
    for name, tensor in tensors.items():
        twins[name] = first_names.setdefault((tensor.tied_to or tensor.name, dtypes[name]), name)
        if twins[name] == name:
            stays = packed and tensor.native.is_quantized
            with naming(tensor.name):
                held[name] = (
                    tensor.native
                    if stays
                    else arrays.as_held(tensor.native, framework, dtypes[name], clamp)
                )

    loaded: dict[str, Any] = {}
    limit = float("inf") if device is None else _BATCH_BYTES
    for batch in batches({name: tensor.bytes for name, tensor in held.items()}, limit):
        wanted = {name: held[name] for name in batch}
        for name, data in arrays.read_bytes(wanted, run, mappings).items():
            if held[name].is_quantized:
                from weightcast.torch.packed import PackedTensor

                array = PackedTensor.from_bytes(data, held[name], dtypes[name])
            else:
                array = arrays.array_of(data, held[name], framework)
            loaded[name] = array if device is None else array.to(device)
            if framework == "paddle" and (is_linear := tensors[name].is_linear) is not None:
                # Paddle's names for parameters end like this, and `save` reads the layer's kind
                # from them.
                kind = "linear" if is_linear else "embedding"
                loaded[name].name += f"_{kind}_0.w_0"
    return {name: loaded[twin] for name, twin in twins.items()}


def load(
    source: Source,
    framework: arrays.Framework = "numpy",
    dtype: object = None,
    device: Any = None,
    *,
    packed: bool = False,
    mmap: bool = False,
    **options: Unpack[Transforming],
) -> dict[str, Any]:
    """Reads a model of any format into memory of its own, on all cores.

    Quantized weights become float32, like any type that the framework lacks. `dtype` is a
    framework's type, to which all floats are cast, or a name that the command's --type takes. With
    `packed`, torch gets quantized weights as they are, and `dtype` is what they decode to on use.
    Paddle gets Linear weights as [in, out], and its own names for BatchNorm's statistics.

    With `mmap`, what needs no change stays a private view of its local file. That is faster, but a
    file that is then rewritten in place changes the tensors, or ends the process.
    """
    check_names(options, Transforming)
    arrays.check_framework(framework)
    if packed and framework != "torch":
        raise UsageError("only torch takes packed weights")
    if framework == "numpy" and device not in (None, "cpu"):
        raise UsageError(f"NumPy has no device {device!r}")
    element, recipe = split_type(dtype, options, packed)
    model = transformed(
        native_model(source, options), converting_with(options, type=recipe), framework == "paddle"
    )
    device = None if framework == "numpy" else device
    dtypes = dict.fromkeys(model, element)
    mappings = _core.Mappings() if mmap else None
    return read_tensors(model, framework, dtypes, device, packed, run_of(options), mappings)


def save(
    tensors: Mapping[str, Any],
    path: PathLike,
    *,
    metadata: Mapping[str, Any] | None = None,
    config: Any = None,
    **options: Unpack[Converting],
) -> Report:
    """Writes arrays of NumPy, torch or Paddle in the format that the extension of `path` names.

    It takes the options of `convert`, and as `config` a dict or a config of transformers. Paddle's
    tensors are taken to be in its layout. The file appears whole or not at all.
    """
    check_names(options, Converting)
    native = native_model(tensors, options).copy()
    if config is not None:
        native.config = json.dumps(getattr(config, "to_dict", lambda: dict(config))(), indent=2)
    options["set"] = {**(metadata or {}), **(options.get("set") or {})}
    return convert(Model(native), path, **without(options, "component", "paddle_layout"))
