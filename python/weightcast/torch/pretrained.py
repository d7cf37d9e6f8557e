"""Models of diffusers and transformers from any source, by those libraries' public calls."""

import json
import os
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, Unpack, cast

import torch
from torch import nn

from weightcast import _core, arrays
from weightcast.converting import Converting, Transforming, converting_with
from weightcast.errors import UsageError
from weightcast.loading import cast_types, read_tensors, split_type, transformed
from weightcast.model import Model, Source, native_model
from weightcast.options import (
    PathLike,
    Running,
    check_names,
    for_another_file,
    hub_of,
    log,
    only,
    run_of,
)
from weightcast.torch.modules import fill, some

Built = TypeVar("Built")


def _in_library_naming(source: Source, options: Converting) -> Model:
    native = native_model(source, options)
    if native.recognised(run_of(options)) and not options.get("layout"):
        options = options | Converting(layout="diffusers")
    return transformed(native, options)


def _component_for(cls: type, source: Source, options: Converting) -> str | None:
    """Of a pipeline or a checkpoint, the one component that is of this class."""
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


def _usual_type(model: Model) -> str:
    """That of most weights; float32 if they are quantized."""
    counts = Counter({name: tally.parameters for name, tally in model.types.items()})
    usual = counts.most_common(1)[0][0] if counts else None
    return usual if usual in ("F16", "BF16") else "F32"


def _types(cls: type, model: Model, dtype: str, is_diffusers: bool) -> dict[str, str | None]:
    """Each library names the modules that must stay in float32, and has its rule for when."""
    applies = is_diffusers or dtype == "F16"
    wide = {*((applies and getattr(cls, "_keep_in_fp32_modules", None)) or ())}
    wide.update(getattr(cls, "_keep_in_fp32_modules_strict", None) or ())
    return {name: "F32" if wide.intersection(name.split(".")) else dtype for name in model}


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


def _config_at(place: PathLike, options: Converting) -> Any:
    """A file, or in a folder or a repository that of the component or else its own."""
    others = for_another_file(options)
    path = (
        Path(place)
        if os.path.exists(place)
        else _core.fetch_like_folder(place, hub_of(others), run_of(others))
    )
    for file in (
        path,
        path / (options.get("component") or "") / "config.json",
        path / "config.json",
    ):
        if file.is_file():
            return json.loads(file.read_bytes())
    raise UsageError(f"{os.fspath(place)} has no config.json; for a pipeline, pass subfolder=")


def _without_quantization(config: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if key != "quantization_config"}


def _transformers_config(cls: Any, config: Any) -> Any:
    import transformers

    if isinstance(config, Mapping):
        fields = _without_quantization(config)
        kind = (
            getattr(cls, "config_class", None) or transformers.CONFIG_MAPPING[fields["model_type"]]
        )
        config = kind.from_dict(fields)
    return config


def _from_transformers(
    cls: Any, config: Any, model: Model, weights: dict[str, Any], dtype: str
) -> tuple[Any, list[str]]:
    """Its own loader knows its renamings and ties, and takes the tensors without copying them."""
    import transformers

    built, found = cls.from_pretrained(
        None,
        config=config,
        state_dict=weights,
        dtype=getattr(torch, arrays.FRAMEWORK_NAMES[dtype]),
        output_loading_info=True,
    )
    if (text := model.native.side_file("generation_config.json")) and built.can_generate():
        built.generation_config = transformers.GenerationConfig.from_dict(json.loads(text))
    return built, sorted(found["missing_keys"])


def load_model(
    cls: type[Built],
    source: Source,
    *,
    dtype: object = None,
    config: Any = None,
    subfolder: str | None = None,
    device: Any = None,
    packed: bool = False,
    **options: Unpack[Transforming],
) -> Built:
    """Builds a model of diffusers or transformers from any file or Hub source, in either naming.

    `config` is a dict, a config object, a folder or a repository; by default it is the source's,
    or what its shapes show. `subfolder` picks a component of a pipeline or a checkpoint, where the
    class does not. A weight that the source lacks is an error. The model is in evaluation mode.
    """
    check_names(options, Transforming)
    element, recipe = split_type(dtype, options, packed)
    converting = converting_with(options, type=recipe)
    converting["component"] = (
        subfolder or options.get("component") or _component_for(cls, source, converting)
    )
    model = _in_library_naming(source, converting)
    if isinstance(config, str | os.PathLike):
        config = _config_at(config, converting)
    config = model.config if config is None else config
    if config is None:
        raise UsageError("the source has no config, and its shapes do not show one; pass config=")

    kind: Any = cls
    is_diffusers = hasattr(cls, "load_config")
    element = element or arrays.type_name(recipe) or _usual_type(model)
    ruled = cast_types(model, recipe) if options.get("rules") else {}
    run = run_of(only(options, Running))
    if is_diffusers:
        with _without_weights():
            built = kind.from_config(_without_quantization(config))
        types = _types(type(built), model, element, True) | ruled
        missing, unexpected = fill(built, model, types, device, packed, run)
        if unexpected:
            log.warning("%s has no use for %s", cls.__name__, some(unexpected))
    else:
        config = _transformers_config(cls, config)
        if hasattr(cls, "_model_mapping"):
            kind = kind._model_mapping[type(config)]
        weights = read_tensors(
            model, "torch", _types(kind, model, element, False) | ruled, None, packed, run
        )
        built, missing = _from_transformers(kind, config, model, weights, element)
    if missing:
        raise UsageError(f"the source lacks {some(missing)}, which {cls.__name__} needs")
    still_packed = [
        each.requires_grad_(False) for each in built.parameters() if hasattr(each, "blocks")
    ]
    if packed and len(still_packed) < sum(
        t.native.is_quantized and not t.tied_to for t in model.values()
    ):
        log.warning("%s does not hold every quantized weight as it was packed", cls.__name__)
    return cast(Built, (built if device is None else built.to(device)).eval())
