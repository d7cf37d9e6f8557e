"""The config that a model is built with, and how far it can be trusted."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from weightcast import _core
from weightcast.converting import Converting
from weightcast.errors import Error, FormatError, IoError, UsageError
from weightcast.model import Model, Source
from weightcast.options import PathLike, for_another_file, log, run_of, without

_GENERATION = "generation_config.json"


def _folder_at(place: PathLike, source: Source, options: Converting) -> Path:
    if os.path.exists(place):
        return Path(place)
    if not isinstance(place, str) or place.endswith(".json"):
        raise IoError(f"config={os.fspath(place)!r} does not exist")
    # A revision is the source's, and so counts for a config only in the same repository.
    is_same = isinstance(source, str) and _repository_of(source) == _repository_of(place)
    hub = options if is_same else for_another_file(options)
    return _core.fetch_configs(place, hub, run_of(hub))


def _repository_of(address: str) -> list[str]:
    return re.split("[/@]", address.removeprefix("hf://"))[:2]


def _config_file(place: PathLike, source: Source, options: Converting) -> Path:
    """Finds the config at `place`: the file itself, the component's config.json, or the root's."""
    path = _folder_at(place, source, options)
    component = options.get("component") or ""
    for file in (path, path / component / "config.json", path / "config.json"):
        if file.is_file():
            return file
    raise UsageError(f"{os.fspath(place)} has no config.json; for a pipeline, pass subfolder=")


def _object_in(text: str | bytes, file: PathLike) -> dict[str, Any]:
    try:
        fields = json.loads(text)
    except ValueError as error:
        raise FormatError(f"{os.fspath(file)}: invalid JSON ({error})") from None
    if not isinstance(fields, dict):
        raise FormatError(f"{os.fspath(file)} is not a JSON object")
    return fields


def _require_decoded_by(given: Any, model: Model) -> None:
    """Refuses a quantization_config that comes too late: scaled codes are decoded on opening."""
    key = "quantization_config"
    stated = given.get(key) if isinstance(given, Mapping) else getattr(given, key, None)
    is_scaled = not {"FP8_SCALED", "INT8_SCALED", "BFL_NVFP4"}.isdisjoint(model.types)
    if stated and is_scaled and key not in (model.config or {}):
        raise UsageError(
            f"the {key} of config= tells how to decode the weights, so it must lie beside them "
            "as config.json"
        )


@dataclass
class Config:
    given: Any
    """A mapping, or a config of transformers."""
    generation: dict[str, Any] | None
    is_guessed: bool = False

    @classmethod
    def of(cls, model: Model, given: Any, source: Source, options: Converting) -> Self:
        generation: str | bytes | None = model.native.side_file(_GENERATION, run_of(options))
        if isinstance(given, str | os.PathLike):
            file = _config_file(given, source, options)
            given = _object_in(file.read_bytes(), file)
            if (beside := file.with_name(_GENERATION)).is_file():
                generation = beside.read_bytes()
        _require_decoded_by(given, model)
        guesses = [] if given is not None else model.native.assumptions
        for guess in guesses:
            log.warning("%s; if the model differs, pass config=", guess)
        if given is None and model.config is None:
            raise UsageError(
                "the source has no config, and its shapes do not show one; pass config="
            )
        return cls(
            model.config if given is None else given,
            _object_in(generation, _GENERATION) if generation else None,
            bool(guesses),
        )

    @contextmanager
    def blamed(self, cls: type) -> Iterator[None]:
        """Turns what a model's constructor raises into a UsageError that points at the config."""
        try:
            yield
        except Error:
            raise
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            config = "a guessed config; pass config=" if self.is_guessed else "this config"
            raise UsageError(f"cannot build {cls.__name__} ({error!r}) with {config}") from error

    def for_diffusers(self) -> Any:
        return without(self.given, "quantization_config")

    def for_transformers(self, cls: Any) -> tuple[Any, Any]:
        """The class that an Auto class stands for, and the config as its object."""
        config = self._object_for(cls) if isinstance(self.given, Mapping) else self.given
        if not hasattr(cls, "_model_mapping"):
            return cls, config
        if type(config) not in cls._model_mapping:
            raise UsageError(f"{cls.__name__} has no model of the type {config.model_type!r}")
        found = cls._model_mapping[type(config)]
        kinds = found if isinstance(found, tuple | list) else [found]
        named = [each for each in kinds if each.__name__ in (config.architectures or ())]
        kind = (named or kinds)[0]
        # The class may be only the language model of a multimodal one.
        if not isinstance(config, kind.config_class):
            config = config.get_text_config()
        return kind, config

    def _object_for(self, cls: Any) -> Any:
        import transformers

        fields, found = without(self.given, "quantization_config"), self.given.get("model_type")
        kind = getattr(cls, "config_class", None)
        if kind is None:
            if found not in transformers.CONFIG_MAPPING:
                raise UsageError(f"transformers has no model of the type {found!r}; name the class")
            return transformers.CONFIG_MAPPING[found].from_dict(fields)
        if found and found != kind.model_type:
            # One tower of a model that has several.
            if isinstance(tower := fields.get(getattr(kind, "base_config_key", "")), Mapping):
                return kind.from_dict(dict(tower))
            log.warning(
                "%s is for %s, and the config is of %s", cls.__name__, kind.model_type, found
            )
        return kind.from_dict(fields)
