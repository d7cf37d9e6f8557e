"""Python's keywords against the table of options that it shares with the command."""

import inspect
import json
import pkgutil
import typing

import numpy as np
import pytest

import weightcast
from weightcast import _core
from weightcast.converting import Transforming
from weightcast.options import Reading, Running
from weightcast.session import Compiling

SCHEMA = json.loads(_core.commands_json())
# For each type of the schema, a type that its annotation must allow.
ALLOWED = {"boolean": "bool", "text": "str", "path": "PathLike", "model": "Mapping"}
ALLOWED |= {"number": "float", "integer": "int", "size": "int", "lora": "tuple", "pair": "Mapping"}


@pytest.mark.parametrize("verb", sorted(SCHEMA.keys() - {"run", "generate"}))
def test_each_typed_keyword_is_an_option_of_that_type(verb):
    function = pkgutil.resolve_name("weightcast:" + verb.replace(" ", "."))
    typed = {k: v.annotation for k, v in inspect.signature(function).parameters.items()}
    (more,) = typing.get_args(typed.pop("options"))
    typed |= more.__annotations__
    del typed["progress"]
    options = {each["key"]: each for each in SCHEMA[verb]["options"]}
    assert {key for key, each in options.items() if each["required"]} <= typed.keys()
    assert typed.keys() <= options.keys()
    for key, annotation in typed.items():
        option = options[key]
        assert ALLOWED[option["type"]] in str(annotation) or "Literal" in str(annotation), key


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        (Reading, _core.open_keys),
        (Transforming, _core.verb_keys("convert")),
        (Compiling, _core.graph_keys),
    ],
)
def test_the_other_typed_dicts_name_only_options(kind, keys):
    assert kind.__annotations__.keys() - set(keys) == Running.__annotations__.keys()


def test_an_option_needs_no_line_in_a_typed_dict(monkeypatch):
    monkeypatch.delitem(Reading.__annotations__, "raw")
    weightcast.save({"w": np.ones(2, np.float32)}, "w.npz")
    assert list(weightcast.open("w.npz", raw=True)) == ["w"]
    assert weightcast.verify("w.npz", raw=True)["ok"]


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"force": 1}, TypeError, "force cannot be 1"),
        ({"type": 16}, TypeError, "type cannot be 16"),
        ({"imatrix": 3}, TypeError, "imatrix cannot be 3"),
        ({"token": 3}, TypeError, "token cannot be 3"),
        ({"include": ["w", 3]}, TypeError, "include cannot be 3"),
        ({"rules": {"w": 16}}, TypeError, "rules cannot be 16"),
        ({"rules": [("w", "f16", "f32")]}, TypeError, "rules cannot be this list"),
        ({"top": 3}, TypeError, "unexpected keyword argument 'top'"),
        ({"size": "big"}, weightcast.UsageError, "^size .big. is not a size"),
    ],
)
def test_a_wrong_value_names_its_keyword(tmp_path, keywords, error, message):
    with pytest.raises(error, match=message):
        weightcast.convert({"w": np.ones(2, np.float32)}, tmp_path / "w.safetensors", **keywords)
