"""Turns text, pictures and sound into a model's inputs."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from weightcast.errors import UsageError
from weightcast.options import PathLike, Reaching
from weightcast.torch.public_sets import PUBLIC_SETS, rows_of, with_pictures, with_sound


def _text_in(path: PathLike) -> str:
    data = Path(path).read_bytes()
    encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    try:
        return data.decode(encoding).replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise UsageError(f"{os.fspath(path)} is not UTF-8 text: {error}") from None


@dataclass
class Sampler:
    model: Any
    processor: Any
    length: int
    location: PathLike | None
    hub: Reaching

    @staticmethod
    def title_of(name: str | PathLike) -> str:
        return name if isinstance(name, str) and name in PUBLIC_SETS else os.path.basename(name)

    def named(self, name: str | PathLike, count: int) -> Iterator[Any]:
        """The samples of a text file, of a public set, or of the model's own making."""
        takes_prompts = not isinstance(self.model, nn.Module)
        if name == "auto":
            return self._generated(count)
        if not isinstance(name, str) or name not in PUBLIC_SETS:
            if not os.path.isfile(name):
                raise UsageError(
                    f"{os.fspath(name)!r} is no file, and none of auto, {', '.join(PUBLIC_SETS)}"
                )
            lines = _text_in(name).splitlines(keepends=True)
            return map(str.strip, filter(str.strip, lines)) if takes_prompts else self._cut(lines)
        chosen = PUBLIC_SETS[name]
        rows = rows_of(chosen, self.location, self.hub)
        if chosen.sound:
            return (self.prepared(with_sound(row, chosen)) for row in rows)
        if chosen.picture and not takes_prompts and hasattr(self._processor, "image_processor"):
            return map(self.prepared, with_pictures(rows, chosen))
        texts = (row[chosen.text] for row in rows if row[chosen.text].strip())
        if chosen.joiner is not None and not takes_prompts:
            return self._cut(text + chosen.joiner for text in texts)
        return map(self.prepared, texts)

    def prepared(self, sample: Any) -> Any:
        """Turns a sample into the model's input, unless it already is one."""
        if not isinstance(self.model, nn.Module):
            return sample
        if isinstance(sample, str):
            return self._with_decoder(
                self._tokenizer(
                    sample, truncation=True, max_length=self._most_tokens, return_tensors="pt"
                )
            )
        if not isinstance(sample, Mapping) or self.processor is None:
            return sample
        if "audio" in sample:
            extractor = getattr(self.processor, "feature_extractor", self.processor)
            inputs = dict(
                extractor(
                    sample["audio"], sampling_rate=sample["sampling_rate"], return_tensors="pt"
                )
            )
            if self._has_decoder:
                inputs["decoder_input_ids"] = self.prepared(sample["text"])["input_ids"]
            return self._in_model_type(inputs)
        return self._with_picture(sample) if "image" in sample else sample

    def _with_picture(self, sample: Mapping[str, Any]) -> dict[str, Any]:
        text, limits = sample["text"], {"truncation": True, "max_length": self._most_tokens}
        if getattr(self.processor, "chat_template", None):
            content = [{"type": "image"}, {"type": "text", "text": text}]
            text = self.processor.apply_chat_template(
                [{"role": "user", "content": content}], add_generation_prompt=True
            )
            limits = {}  # A picture's own tokens must all stay.
        return self._in_model_type(
            self.processor(text=text, images=sample["image"], return_tensors="pt", **limits)
        )

    def _in_model_type(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        dtype = next(self.model.parameters()).dtype
        return {
            key: value.to(dtype) if torch.is_tensor(value) and value.is_floating_point() else value
            for key, value in inputs.items()
        }

    @property
    def _processor(self) -> Any:
        if self.processor is None:
            raise UsageError("pass the model's tokenizer or processor as processor=")
        return self.processor

    @property
    def _tokenizer(self) -> Any:
        return getattr(self._processor, "tokenizer", self._processor)

    @property
    def _most_tokens(self) -> int:
        config = getattr(self.model, "config", None)
        positions = getattr(getattr(config, "text_config", config), "max_position_embeddings", None)
        return min(self.length, positions or self.length)

    @property
    def _has_decoder(self) -> bool:
        config = getattr(self.model, "config", None)
        return bool(getattr(config, "is_encoder_decoder", False))

    def _with_decoder(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        extra = {"decoder_input_ids": inputs["input_ids"]} if self._has_decoder else {}
        return {**inputs, **extra}

    def _cut(self, pieces: Iterable[str]) -> Iterator[dict[str, Any]]:
        """One long text as runs of equal length; the last may be shorter."""
        tokens: list[int] = []
        length = self._most_tokens
        for piece in pieces:
            tokens += self._tokenizer(piece, add_special_tokens=False, verbose=False)["input_ids"]
            while len(tokens) >= length:
                yield self._with_decoder({"input_ids": torch.tensor([tokens[:length]])})
                del tokens[:length]
        if tokens:
            yield self._with_decoder({"input_ids": torch.tensor([tokens])})

    def _generated(self, count: int) -> Iterator[dict[str, Any]]:
        """Each text starts from another token, spread over the vocabulary, and is seeded."""
        if not hasattr(self.model, "generate"):
            raise UsageError("auto needs a language model that can generate")
        vocabulary = self.model.get_input_embeddings().num_embeddings
        for i in range(count):
            start = torch.tensor(
                [[(2 * i + 1) * vocabulary // (2 * count)]], device=self.model.device
            )
            with torch.random.fork_rng():
                torch.manual_seed(i)
                tokens = self.model.generate(
                    start,
                    attention_mask=torch.ones_like(start),
                    do_sample=True,
                    max_new_tokens=self._most_tokens - 1,
                )
            yield self._with_decoder({"input_ids": tokens})
