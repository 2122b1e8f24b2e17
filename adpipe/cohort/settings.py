"""From a recipe and flags to the settings in force. Cheap to import, so that a bad flag is refused at once."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from adpipe.errors import AdpipeError
from adpipe.fmri.settings import SLICE_ORDERS, PreprocessSettings
from adpipe.settings import load_settings


def preprocess_settings(
    recipe: str | Path | None, flags: Mapping[str, Any], reuse: Path | None = None
) -> PreprocessSettings:
    """With ``reuse``, that folder's settings stand in for the defaults."""
    flags = {**flags, "slice_timing": _slice_timing(flags.get("slice_timing"))}
    settings = load_settings(PreprocessSettings, "preprocess", recipe, flags, _settings_of(reuse) if reuse else None)
    if settings.atlas and not Path(settings.atlas).is_file():
        raise AdpipeError(f"The atlas {settings.atlas} is not a file. Name a NIfTI image in MNI space with --atlas.")
    return msgspec.structs.replace(settings, atlas=settings.atlas and str(Path(settings.atlas).absolute()))


def _slice_timing(given: object) -> str | None:
    """A list or a file of seconds becomes text, so that the results record the values and not a path."""
    if isinstance(given, list | tuple):
        return ",".join(map(str, given))
    if given is None or given in ("auto", "none", *SLICE_ORDERS):
        return given  # type: ignore[return-value]
    text = str(given)
    if len(text) < 250 and Path(text).is_file():
        text = Path(text).read_text(encoding="utf-8-sig", errors="replace")
    return ",".join(re.split(r"[\s,;]+", text.strip(" \r\n\t[],")))


def _settings_of(folder: Path) -> dict[str, Any]:
    from adpipe.derivatives import Derivatives

    old = Derivatives(folder)
    if old.description.origin != "preprocess":
        raise AdpipeError(f"{old.root} was imported, so it has no motion or warp to reuse.")
    used = msgspec.json.decode(old.input_file.read_bytes())["settings"] if old.input_file.exists() else {}
    return old.description.settings | used | {"save_bold": False}
