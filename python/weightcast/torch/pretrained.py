"""Models of diffusers and transformers from any source, by those libraries' public calls."""

import copy
import os
import re
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar, Unpack, overload

import torch
from torch import nn

from weightcast import arrays
from weightcast.converting import Converting, Transforming, converting_with, transformed
from weightcast.errors import UsageError
from weightcast.loading import cast_types, read_tensors, split_type
from weightcast.model import Model, Source, Tensor, native_model
from weightcast.options import PathLike, Running, check_names, limit_of, log, only, run_of
from weightcast.torch.configs import Config
from weightcast.torch.modules import fill, some, state_of
from weightcast.torch.packed import PackedTensor
from weightcast.torch.renamings import as_named_in

Built = TypeVar("Built", bound=nn.Module)


def _in_library_naming(source: Source, options: Converting) -> Model:
    native = native_model(source, options)
    if native.recognised(run_of(options)) and not options.get("layout"):
        options = options | Converting(layout="diffusers")
    return transformed(native, options)


def _component_for(cls: type, source: Source, options: Converting) -> str | None:
    """Finds the one component of a pipeline or a checkpoint that is of the class `cls`."""
    whole = Model(native_model(source, options))
    names = whole.components or [each[0] for each in whole.native.recognised(run_of(options))]
    if len(names) < 2 and not whole.components:
        return None
    fitting = []
    for name in names:
        alone = converting_with(only(options, Running), component=name)
        config = _in_library_naming(whole, alone).config or {}
        if cls.__name__ in [config.get("_class_name"), *(config.get("architectures") or [])]:
            fitting.append(name)
    if len(fitting) != 1:
        raise UsageError(f"pass subfolder= one of {', '.join(fitting or names)}")
    return fitting[0]


def _within(place: PathLike, subfolder: str) -> str:
    """Joins the subfolder on as text, since pathlib would take a slash out of hf://."""
    text = os.fspath(place).rstrip("/")
    is_bare_name = not os.path.exists(text) and re.fullmatch(r"\w[\w.-]*/[\w.@-]+", text)
    return f"{'hf://' if is_bare_name else ''}{text}/{subfolder}"


def _usual_type(model: Model) -> str:
    """The type of most of the weights if that is F16 or BF16, and otherwise F32."""
    counts = Counter({name: tally.parameters for name, tally in model.types.items()})
    usual = counts.most_common(1)[0][0] if counts else None
    return usual if usual in ("F16", "BF16") else "F32"


@dataclass
class _Request:
    dtype: str
    recipe: str | None
    device: Any
    packed: bool
    options: Transforming

    def types(
        self, cls: type, tensors: Mapping[str, Tensor], is_diffusers: bool
    ) -> dict[str, str | None]:
        """Each library names the modules that must stay in float32, and has its rule for when."""
        applies = is_diffusers or self.dtype == "F16"
        wide = {*((applies and getattr(cls, "_keep_in_fp32_modules", None)) or ())}
        wide.update(getattr(cls, "_keep_in_fp32_modules_strict", None) or ())
        usual: dict[str, str | None] = {
            name: "F32" if wide.intersection(name.split(".")) else self.dtype for name in tensors
        }
        return usual | (cast_types(tensors, self.recipe) if self.options.get("rules") else {})


@contextmanager
def _without_weights() -> Iterator[None]:
    """Parameters that this thread registers go to the meta device. Buffers are computed as usual,
    since files lack some of them."""
    thread = threading.get_ident()

    def to_meta(_module: nn.Module, _name: str, parameter: nn.Parameter) -> nn.Parameter | None:
        if threading.get_ident() != thread or parameter.is_meta:
            return None
        return nn.Parameter(parameter.to("meta"), parameter.requires_grad)

    handle = nn.modules.module.register_module_parameter_registration_hook(to_meta)  # type: ignore[arg-type]
    try:
        yield
    finally:
        handle.remove()


def _from_diffusers(cls: Any, config: Config, model: Model, request: _Request) -> Any:
    with _without_weights(), config.blamed(cls):
        built = cls.from_config(config.for_diffusers())
    tensors = as_named_in(built, state_of(built), model)
    types = request.types(type(built), tensors, True)
    missing, unexpected = fill(
        built, tensors, types, request.device, request.packed, request.options
    )
    _require_none_missing(cls, missing)
    _require_no_layer_left(built, unexpected)
    if unexpected:
        log.warning("%s has no use for %s", cls.__name__, some(unexpected))
    return built


def _require_none_missing(cls: type, missing: list[str]) -> None:
    if missing:
        raise UsageError(f"the source lacks {some(missing)}, which {cls.__name__} needs")


def _require_no_layer_left(built: nn.Module, unexpected: Iterable[str]) -> None:
    """A config with too few blocks or without biases builds a model that runs, but wrongly."""

    def kind_of(name: str) -> str:
        name = name.removeprefix(f"{getattr(built, 'base_model_prefix', '')}.")
        return re.sub(r"\.bias$", ".weight", re.sub(r"\.\d+\.", ".0.", name))

    kinds = {kind_of(name) for name, _ in built.named_parameters()}
    if left := sorted(name for name in unexpected if kind_of(name) in kinds):
        raise UsageError(
            f"with this config {type(built).__name__} has no place for {some(left)}; "
            "pass the right config=, or leave them out with exclude="
        )


def _require_shapes_fit(misfits: Iterable[Any]) -> None:
    """transformers 5 lists each name with both shapes, and transformers 4 the name alone."""
    for misfit in sorted(misfits):
        if isinstance(misfit, str):
            raise UsageError(f"{misfit} has another shape than the source's")
        name, stored, wanted = misfit
        raise UsageError(
            f"{name} has the shape {list(wanted)}, and the source's has {list(stored)}"
        )


def _require_enough_weights(cls: type, empty: nn.Module, model: Model) -> None:
    """Refuses a model far larger than the source, before transformers allocates what is missing."""
    needed = sum(each.numel() for each in empty.parameters())
    if needed > 2 * model.parameters():
        raise UsageError(
            f"{cls.__name__} has {needed:,} weights with this config, and the source "
            f"{model.parameters():,}; check the class and the config"
        )


def _from_transformers(cls: Any, config: Config, model: Model, request: _Request) -> Any:
    """Builds with transformers' loader, which knows its renamings and ties, and copies nothing."""
    import transformers

    cls, settings = config.for_transformers(cls)
    with torch.device("meta"), config.blamed(cls):
        _require_enough_weights(cls, cls(copy.deepcopy(settings)), model)
    options, types = request.options, request.types(cls, model, False)
    clamp = limit_of(options.get("clamp"))
    weights = read_tensors(
        model, "torch", types, None, request.packed, run_of(options), clamp=clamp
    )
    has_packed = any(isinstance(each, PackedTensor) for each in weights.values())
    given = {getattr(each, "blocks", each).data_ptr() for each in weights.values()}
    built, found = cls.from_pretrained(
        None,
        config=settings,
        state_dict=weights,
        dtype=getattr(torch, arrays.FRAMEWORK_NAMES[request.dtype]),
        output_loading_info=True,
        ignore_mismatched_sizes=True,
    )
    _require_shapes_fit(found["mismatched_keys"])
    _require_none_missing(cls, sorted(found["missing_keys"]))
    _require_no_layer_left(built, found["unexpected_keys"])
    if config.generation is not None and built.can_generate():
        built.generation_config = transformers.GenerationConfig.from_dict(config.generation)
    remade = []
    for name, each in built.named_parameters():
        if isinstance(each, PackedTensor):
            each.requires_grad_(False)
        elif each.ndim > 1 and each.data_ptr() not in given:
            remade.append(name)
    if has_packed and remade:
        log.warning("transformers made %s out of other weights, and so not packed", some(remade))
    return built if request.device is None else built.to(request.device)


class Building(Transforming, total=False):
    dtype: object
    config: Any
    subfolder: str | None
    device: Any
    packed: bool


@overload
def load_model(cls: type[Built], source: Source, **options: Unpack[Building]) -> Built: ...
@overload
def load_model(cls: type, source: Source, **options: Unpack[Building]) -> Any: ...
def load_model(
    cls: type,
    source: Source,
    *,
    dtype: object = None,
    config: Any = None,
    subfolder: str | None = None,
    device: Any = None,
    packed: bool = False,
    **options: Unpack[Transforming],
) -> Any:
    """Builds a model of diffusers or transformers from any file or Hub source, in either naming.

    `config` is a dict, a config object, a folder or a repository; by default it is the source's,
    or what its shapes show. `subfolder` picks a component of a pipeline or a checkpoint, where the
    class does not. A weight that the source lacks is an error. The model is in evaluation mode.
    """
    check_names(options, Transforming)
    element, recipe = split_type(dtype, options, packed)
    converting = converting_with(options, type=recipe)
    if subfolder and "/" in subfolder.strip("/") and isinstance(source, str | os.PathLike):
        source = _within(source, subfolder)
        if isinstance(config, str | os.PathLike):
            inner = _within(config, subfolder)
            config = inner if os.path.exists(inner) or not os.path.exists(config) else config
    else:
        converting["component"] = (
            subfolder or options.get("component") or _component_for(cls, source, converting)
        )
    model = _in_library_naming(source, converting)
    element = element or arrays.type_name(recipe) or _usual_type(model)
    build = _from_diffusers if hasattr(cls, "load_config") else _from_transformers
    request = _Request(element, recipe, device, packed, options)
    return build(cls, Config.of(model, config, source, converting), model, request).eval()
