"""Pretrained weights, from a model hub or a folder, with the hash that identifies them."""

import importlib.util
import json
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import UnavailableError
from ..files import hash_file, hash_value

FILES = [
    "config.json",
    "model.safetensors.index.json",
    "tokenizer*",
    "special_tokens_map.json",
    "vocab.*",
    "merges.txt",
]
FILES += ["*.model", "preprocessor_config.json"]
WEIGHTS = "model*.safetensors"
HUB_SECONDS = 10
LONGEST_WAIT = 86_400
"""In seconds. A timeout that is set to "never" as a huge number overflows in the hub's HTTP library."""


class Pretrained(NamedTuple):
    name: str
    folder: Path
    sha256: str
    """Of the weights file, as the hub shows it. Of the list of hashes, if there are several files."""

    def config(self) -> dict[str, Any]:
        return dict(json.loads((self.folder / "config.json").read_bytes()))

    def load(self, loader: Any, **options: Any) -> Any:
        """Call a transformers class's `from_pretrained` without its progress bars and notes."""
        from transformers.utils import logging

        verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            return loader.from_pretrained(self.folder, local_files_only=True, **options)
        except (OSError, ValueError) as error:
            raise UnavailableError(f"Cannot load the pretrained model {self.name!r}: {error}") from error
        finally:
            logging.set_verbosity(verbosity)
            if bars:
                logging.enable_progress_bar()


def require(*packages: str, extra: str = "neural") -> None:
    """Raise UnavailableError unless these packages of an extra are installed."""
    if missing := [package for package in packages if importlib.util.find_spec(package) is None]:
        raise UnavailableError(f"It needs {', '.join(missing)}. Install douane with its `{extra}` extra.")


def fetch(name: str) -> Pretrained:
    """Find weights by folder or hub name. A copy in the hub's cache is used without asking the network."""
    folder = find_folder(name, WEIGHTS)
    hashes = [hash_file(path) for path in sorted(folder.glob(WEIGHTS))]
    if not hashes or not (folder / "config.json").exists():
        raise UnavailableError(
            f"The pretrained model {name!r} lacks config.json or model.safetensors. "
            "Pickled weights are not loaded: convert them, or choose another model."
        )
    return Pretrained(name, folder, hashes[0] if len(hashes) == 1 else hash_value(hashes))


def find_folder(name: str, weights: str) -> Path:
    """`weights` is the pattern of the files that a hub's copy must have."""
    folder = Path(name).expanduser()
    return folder if folder.is_dir() else _cached(name, weights) or _download(name, weights)


def _cached(name: str, weights: str) -> Path | None:
    from huggingface_hub import snapshot_download

    try:
        folder = Path(snapshot_download(name, allow_patterns=[*FILES, weights], local_files_only=True))
    except (OSError, ValueError):
        return None
    return folder if any(folder.glob(weights)) else None


def _download(name: str, weights: str) -> Path:
    from huggingface_hub import constants, model_info, snapshot_download
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, LONGEST_WAIT)
    try:
        # One short request first: a download would retry for minutes where there is no network.
        model_info(name, timeout=HUB_SECONDS)
        with disable_progress_bars():
            return Path(snapshot_download(name, allow_patterns=[*FILES, weights]))
    except Exception as error:  # The hub's client and its HTTP library share no narrower class.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise UnavailableError(
            f"The pretrained model {name!r} is no folder here and could not be downloaded ({cause}). "
            "Connect to the network once, or name a folder that holds it."
        ) from error
