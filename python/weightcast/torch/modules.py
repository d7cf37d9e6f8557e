"""Weights into a module that already exists."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Unpack

import torch
from torch import nn

from weightcast import arrays
from weightcast.converting import Transforming, converting_with, transformed
from weightcast.errors import Error, UsageError
from weightcast.loading import batches, cast_types, read_tensors, split_type
from weightcast.model import Model, Source, Tensor, native_model
from weightcast.options import Running, check_names, limit_of, log, only, run_of
from weightcast.torch.packed import PackedTensor
from weightcast.torch.renamings import as_named_in

# The most bytes that are held in RAM at once besides the module.
_BATCH_BYTES = 1 << 27


class Loaded(NamedTuple):
    missing: list[str]
    """The module's names that nothing filled."""
    unexpected: list[str]
    """The source's names that the module lacks."""


@dataclass
class _Slot:
    """One tensor of the module, under all the names that are to stay tied."""

    names: list[str]
    current: torch.Tensor
    source: Tensor
    dtype: str | None = None


def state_of(module: nn.Module) -> dict[str, torch.Tensor]:
    """The module's state dict, without the entries of `get_extra_state`, which are no weights."""
    state = module.state_dict(keep_vars=True)
    return {k: v for k, v in state.items() if k.rpartition(".")[2] != "_extra_state"}


def _ties(tensors: Mapping[str, torch.Tensor]) -> Iterable[list[str]]:
    """Groups the names that refer to the same tensor."""
    names: dict[int, list[str]] = defaultdict(list)
    for name, tensor in tensors.items():
        names[id(tensor)].append(name)
    return names.values()


def _views(
    model: Model, module: nn.Module, options: Transforming
) -> Iterator[Mapping[str, Tensor]]:
    """The model under its own names, and then under others that the module may have."""
    namings = [model]
    if not options.get("layout") and model.native.recognised(run_of(options)):
        for layout in ("diffusers", "original"):
            try:
                converting = converting_with(only(options, Running), layout=layout)
                namings.append(transformed(model.native, converting))
            except Error as error:
                log.debug("not in the layout %s: %s", layout, error)
    wrappers = {
        "model.diffusion_model.",
        "text_model.",
        f"{getattr(module, 'base_model_prefix', '')}.",
    }
    for naming in namings:
        yield naming
        for prefix in sorted(wrappers):
            yield {name.removeprefix(prefix): tensor for name, tensor in naming.items()}
            yield {prefix + name: tensor for name, tensor in naming.items()}


def _are_equal(a: Tensor, b: Tensor) -> bool:
    if (a.tied_to or a.name) == (b.tied_to or b.name):
        return True
    return a.shape == b.shape and torch.equal(*(torch.from_numpy(t.numpy()) for t in (a, b)))


def _slots(state: Mapping[str, torch.Tensor], tensors: Mapping[str, Tensor]) -> Iterator[_Slot]:
    for names in _ties(state):
        given = [name for name in names if name in tensors]
        if not given:
            continue
        # Tensors that the module ties are untied if the source gives them different values.
        apart = [name for name in given[1:] if not _are_equal(tensors[given[0]], tensors[name])]
        yield _Slot(
            [name for name in names if name not in apart], state[names[0]], tensors[given[0]]
        )
        for name in apart:
            log.warning("untied %s from %s, as their weights differ", name, given[0])
            yield _Slot([name], torch.empty_like(state[name]), tensors[name])


def _fitted(slot: _Slot) -> Tensor:
    """The source's tensor in the module's shape, since formats add and drop axes of length 1."""
    found = list(slot.source.shape)
    wanted = found if nn.parameter.is_lazy(slot.current) else list(slot.current.shape)
    if [n for n in wanted if n != 1] != [n for n in found if n != 1]:
        raise UsageError(f"{slot.names[0]} has the shape {wanted}, and the source's has {found}")
    native = slot.source.native
    if slot.current.is_floating_point() and not (native.is_floating or native.is_quantized):
        raise UsageError(f"{slot.names[0]} is a weight, and the source has {slot.source.dtype}")
    return Tensor(slot.names[0], slot.source.native.reshaped(wanted))


def _assign(module: nn.Module, names: list[str], value: torch.Tensor) -> None:
    for name in names:
        path, _, attribute = name.rpartition(".")
        owner = module.get_submodule(path)
        old = getattr(owner, attribute)
        # A wrapper, as for checkpointing, passes on a read of the attribute but not a write.
        owner = next(
            (
                each
                for each in owner.modules()
                if attribute in each._parameters or attribute in each._buffers
            ),
            owner,
        )
        if isinstance(old, nn.Parameter) and not isinstance(value, nn.Parameter):
            learns = old.requires_grad and not isinstance(value, PackedTensor)
            value = nn.Parameter(value, learns and value.is_floating_point())
        setattr(owner, attribute, value)


def _move_the_rest(module: nn.Module, device: torch.device) -> None:
    """Moves the tensors that no file fills, such as a rotary table, to the device."""
    tensors = dict(module.named_parameters(remove_duplicate=False))
    tensors |= dict(module.named_buffers(remove_duplicate=False))  # type: ignore[arg-type]
    for names in _ties(tensors):
        tensor = tensors[names[0]]
        if not tensor.is_meta and tensor.device != device:
            _assign(module, names, tensor.detach().to(device))


def fill(
    module: nn.Module,
    tensors: Mapping[str, Tensor],
    dtypes: Mapping[str, str | None],
    device: Any,
    packed: bool,
    options: Transforming,
) -> Loaded:
    """Fills the module, if every shape fits. A name without a type keeps the module's type."""
    state, run, clamp = state_of(module), run_of(options), limit_of(options.get("clamp"))
    # Spell the device as tensors report it, so that "cuda" compares equal to "cuda:0".
    device = None if device is None else torch.empty(0, device=device).device
    slots = {slot.names[0]: slot for slot in _slots(state, tensors)}
    for name, slot in slots.items():
        slot.source = _fitted(slot)
        if slot.current.is_floating_point():
            slot.dtype = dtypes.get(name) or arrays.type_name(slot.current.dtype)

    for batch in batches({k: 4 * slot.source.size for k, slot in slots.items()}, _BATCH_BYTES):
        sources = {name: slots[name].source for name in batch}
        types = {name: slots[name].dtype for name in batch}
        values = read_tensors(sources, "torch", types, None, packed, run, clamp=clamp)
        for name, value in values.items():
            current = slots[name].current
            is_plain = not isinstance(value, PackedTensor) and not isinstance(current, PackedTensor)
            stays = value.dtype == current.dtype or not current.is_floating_point()
            place = device or (value.device if current.is_meta else current.device)
            if is_plain and stays and current.device == place and not nn.parameter.is_lazy(current):
                current.detach().copy_(value)
                value = current
            _assign(module, slots[name].names, value.to(place))
    if device is not None:
        _move_the_rest(module, device)

    filled = {name for slot in slots.values() for name in slot.names}
    return Loaded([k for k in state if k not in filled], [k for k in tensors if k not in state])


def _is_trained(name: str, tensor: torch.Tensor) -> bool:
    """Whether the tensor must come from a file. Constructors compute other buffers, like masks."""
    return isinstance(tensor, nn.Parameter) or name.rpartition(".")[2].startswith("running_")


def load_into(
    module: nn.Module,
    source: Source,
    *,
    dtype: object = None,
    device: Any = None,
    packed: bool = False,
    strict: bool | None = None,
    **options: Unpack[Transforming],
) -> Loaded:
    """Fills a module by dotted name, from any format and either naming of its family.

    Tensors are filled in place. Those on the meta device are replaced, as are those that `dtype`,
    `device` or `packed` change, and ties are kept. A weight that the source lacks is an error
    unless `strict` is False; if it is True, so is any missing or unexpected name. Names and
    shapes are checked before anything changes.
    """
    check_names(options, Transforming)
    element, recipe = split_type(dtype, options, packed)
    model = transformed(native_model(source, options), converting_with(options, type=recipe))
    state = state_of(module)
    tensors: Mapping[str, Tensor] = model
    if not state.keys() <= model.keys():
        views = (as_named_in(module, state, view) for view in _views(model, module, options))
        tensors = max(views, key=lambda each: len(state.keys() & each))
    reached = {id(state[name]) for name in tensors if name in state}
    missing = [name for name, current in state.items() if id(current) not in reached]
    unexpected = [name for name in tensors if name not in state]
    if not reached or (strict and (missing or unexpected)):
        raise UsageError(
            f"the source does not fit {type(module).__name__}: it lacks {some(missing)}, "
            f"and the module lacks {some(unexpected)}"
        )
    if strict is None and (lacking := [k for k in missing if _is_trained(k, state[k])]):
        raise UsageError(
            f"the source lacks {some(lacking)}; pass strict=False to leave those as they are"
        )
    if missing:
        log.warning("nothing in the source fills %s", some(missing))
    dtypes = dict.fromkeys(state, element) | cast_types(tensors, recipe)
    loaded = fill(module, tensors, dtypes, device, packed, options)
    if unfilled := [k for k, v in module.named_buffers() if v.is_meta and k not in state]:
        log.warning("%s stay on the meta device, as no file holds them", some(unfilled))
    return loaded


def some(names: list[str]) -> str:
    shown = 3
    more = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(map(repr, names[:shown])) + more or "nothing"
