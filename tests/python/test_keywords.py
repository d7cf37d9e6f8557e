"""Python's keywords against the table of options that it shares with the command."""

import inspect

import numpy as np
import pytest

import weightcast
from weightcast import _core
from weightcast.converting import Converting
from weightcast.lora import Writing
from weightcast.options import Reaching, Reading, Running
from weightcast.session import Compiling

LORAS = {"loras", "lora_alpha", "altered_base"}
WEIGHTS = {"weights", "exported_from", "not_folded"}
CHECKPOINT = {"variant", "ema", "prediction", "exclude"}


@pytest.mark.parametrize(
    ("kind", "structs", "read_elsewhere"),
    [
        (Reaching, [_core.HubOptions], set()),
        (Reading, [_core.OpenOptions], set()),
        (Converting, [_core.OpenOptions, _core.ConvertOptions], LORAS | WEIGHTS),
        (
            Compiling,
            [_core.HubOptions, _core.SessionOptions],
            LORAS | WEIGHTS | CHECKPOINT | {"allow_unmatched"},
        ),
    ],
)
def test_typed_dicts_have_the_tables_keys(kind, structs, read_elsewhere):
    keys = {key for struct in structs for key in struct.keys}
    assert set(kind.__annotations__) == keys | read_elsewhere | set(Running.__annotations__)


@pytest.mark.parametrize(
    ("function", "kind", "structs", "read_elsewhere"),
    [
        (weightcast.pull, Reaching, [_core.PullOptions], set()),
        (weightcast.push, Reaching, [_core.PushOptions, _core.CardOptions], {"no_card"}),
        (weightcast.card, Running, [_core.CardOptions], {"dry_run"}),
        (weightcast.lora.convert, Writing, [_core.OpenOptions, _core.LoraOptions], {"base"}),
    ],
)
def test_signatures_have_the_tables_keys(function, kind, structs, read_elsewhere):
    parameters = inspect.signature(function).parameters.values()
    taken = {each.name for each in parameters if each.kind is each.KEYWORD_ONLY}
    keys = {key for struct in structs for key in struct.keys}
    assert taken | set(kind.__annotations__) == keys | read_elsewhere | set(Running.__annotations__)


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"force": 1}, TypeError, "force cannot be 1"),
        ({"type": 16}, TypeError, "type cannot be 16"),
        ({"imatrix": 3}, TypeError, "imatrix cannot be 3"),
        ({"token": 3}, TypeError, "token cannot be 3"),
        ({"include": ["w", 3]}, TypeError, "include cannot be 3"),
        ({"rules": {"w": 16}}, TypeError, "rules cannot be 16"),
        ({"rules": ["w=f16"]}, ValueError, "rules takes a dict, or pairs"),
        ({"size": "big"}, weightcast.UsageError, "^size .big. is not a size"),
    ],
)
def test_a_wrong_value_names_its_keyword(tmp_path, keywords, error, message):
    with pytest.raises(error, match=message):
        weightcast.convert({"w": np.ones(2, np.float32)}, tmp_path / "w.safetensors", **keywords)
