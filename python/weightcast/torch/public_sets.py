"""Public sets of calibration samples, read through the optional datasets package."""

import glob
import io
import itertools
import os
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from weightcast.errors import IoError, UsageError
from weightcast.options import PathLike, Reaching, log


@dataclass(frozen=True)
class PublicSet:
    repository: str
    text: str
    """The name of the column with the text. `picture` and `sound` name columns too."""
    split: str = "train"
    picture: str | None = None
    sound: str | None = None
    joiner: str | None = None
    """If set, rows are joined with it into one text, which is then cut to equal lengths."""
    arguments: dict[str, str] = field(default_factory=dict)


_C4 = PublicSet(
    "allenai/c4", "text", arguments={"data_files": "en/c4-train.00000-of-01024.json.gz"}
)
PUBLIC_SETS = {
    "wikitext2": PublicSet(
        "Salesforce/wikitext", "text", joiner="", arguments={"name": "wikitext-2-raw-v1"}
    ),
    "c4": _C4,
    "c4-new": replace(_C4, joiner=" "),
    "conceptual_captions": PublicSet(
        "google-research-datasets/conceptual_captions", "caption", picture="image_url"
    ),
    "laion/220k-GPT4Vision-captions-from-LIVIS": PublicSet(
        "laion/220k-GPT4Vision-captions-from-LIVIS", "caption", picture="url"
    ),
    "laion/filtered-wit": PublicSet("laion/filtered-wit", "caption", picture="url"),
    "contextual": PublicSet(
        "ucla-contextual/contextual_test", "instruction", "test", picture="image_url"
    ),
    "librispeech": PublicSet(
        "openslr/librispeech_asr", "text", "validation", sound="audio", arguments={"name": "clean"}
    ),
}


def _arguments_for(options: Reaching) -> dict[str, Any]:
    """Translates the Hub options into the arguments of `datasets.load_dataset`."""
    import datasets

    cache = options.get("cache_dir")
    is_forced = options.get("force_download", False)
    return {
        "streaming": True,
        "token": options.get("token"),
        "revision": options.get("revision"),
        "cache_dir": cache and os.fspath(cache),
        "download_mode": datasets.DownloadMode.FORCE_REDOWNLOAD if is_forced else None,
    }


def _rows_at(location: PathLike, split: str, arguments: dict[str, Any]) -> Any:
    import datasets

    path = Path(location)
    if path.is_file():
        splits = datasets.load_dataset(
            str(path.parent.resolve()), data_files=glob.escape(path.name), **arguments
        )
    else:
        splits = datasets.load_dataset(os.fspath(location), **arguments)
    return splits[split if split in splits else next(iter(splits))]


def rows_of(
    chosen: PublicSet, location: PathLike | None, options: Reaching
) -> Iterator[dict[str, Any]]:
    """Streams the rows of a set, so that only those that are used are downloaded."""
    try:
        import datasets
    except ImportError:
        raise UsageError("public sets need the datasets package: pip install datasets") from None
    if options.get("offline") and not (location and os.path.exists(location)):
        raise UsageError("a public set is streamed; to work offline, pass a copy as location=")
    arguments = _arguments_for(options)
    try:
        if location is None:
            arguments |= chosen.arguments
            rows = datasets.load_dataset(chosen.repository, split=chosen.split, **arguments)
        else:
            rows = _rows_at(location, chosen.split, arguments)
    except OSError as error:
        raise IoError(f"cannot open the set {location or chosen.repository}: {error}") from error
    if chosen.sound:
        rows = rows.decode(False)  # Its own decoder needs FFmpeg.
    for row in rows:
        if chosen.text not in row:
            raise UsageError(f"the set has no column {chosen.text!r}; it has {', '.join(row)}")
        if row[chosen.text] is not None:
            yield row


def with_pictures(rows: Iterator[dict[str, Any]], chosen: PublicSet) -> Iterator[dict[str, Any]]:
    """Downloads the picture that each row links to, and skips the many links that are dead."""
    from PIL import Image

    most_failures, most_bytes, timeout = 50, 1 << 25, 10
    failures = itertools.count(1)
    for row in rows:
        url = row[chosen.picture or ""]
        try:
            if not url.startswith(("http://", "https://")):
                raise ValueError("not a web address")
            with urllib.request.urlopen(url, timeout=timeout) as reply:
                picture = Image.open(io.BytesIO(reply.read(most_bytes))).convert("RGB")
        except (OSError, ValueError) as error:
            log.info("skipped the picture %r: %s", url, error)
            if next(failures) == most_failures:
                raise IoError(f"{most_failures} pictures in a row could not be fetched") from error
            continue
        failures = itertools.count(1)
        yield {"text": row[chosen.text], "image": picture}


def with_sound(row: dict[str, Any], chosen: PublicSet) -> dict[str, Any]:
    try:
        import soundfile
    except ImportError:
        raise UsageError("speech needs the soundfile package: pip install soundfile") from None
    stored = row[chosen.sound or ""]
    data = io.BytesIO(stored["bytes"]) if stored["bytes"] else stored["path"]
    wave, rate = soundfile.read(data, dtype="float32")
    return {"text": row[chosen.text], "audio": wave, "sampling_rate": rate}
