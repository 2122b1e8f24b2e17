"""Typed settings from their defaults, then a recipe, then flags."""

import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from adpipe.errors import AdpipeError

RECIPES = Path(__file__).parent / "workflows"


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Base of every command's settings. ``__post_init__`` may raise ``ValueError`` for a bad combination."""


SettingsT = TypeVar("SettingsT", bound=Settings)


def load_settings(
    kind: type[SettingsT],
    command: str,
    recipe: str | Path | None,
    overrides: Mapping[str, Any],
    base: Mapping[str, Any] | None = None,
) -> SettingsT:
    """``recipe`` is a file with a ``[command]`` table, or the NAME in ``workflows/<command>-NAME.toml``.

    An override of ``None`` is a flag that was not given. ``base`` stands in for the defaults.
    """
    given = {name: value for name, value in overrides.items() if value is not None}
    values = {**(base or {}), **read_recipe(command, recipe), **given}
    for name in sorted(values.keys() - set(kind.__struct_fields__)):
        raise AdpipeError(f"{command} has no setting '{name}'.{did_you_mean(name, kind.__struct_fields__)}")
    try:
        return msgspec.convert(msgspec.to_builtins(values, enc_hook=str), kind, strict=False)
    except msgspec.ValidationError as error:
        raise AdpipeError(f"Bad {command} setting: {str(error).replace('`$.', '`')}") from None


def did_you_mean(word: str, known: tuple[str, ...] | list[str]) -> str:
    """A sentence to append to an error, or nothing."""
    close = difflib.get_close_matches(word, known, n=1)
    return f" Did you mean '{close[0]}'?" if close else ""


def recipe_names(command: str) -> list[str]:
    return ["default", *sorted(path.stem.removeprefix(f"{command}-") for path in RECIPES.glob(f"{command}-*.toml"))]


def read_recipe(command: str, recipe: str | Path | None) -> dict[str, Any]:
    if recipe is None or recipe == "default":
        return {}
    names = recipe_names(command)
    path = RECIPES / f"{command}-{recipe}.toml" if recipe in names else Path(recipe)
    if not path.is_file():
        raise AdpipeError(f"Recipe '{recipe}' is neither a file nor one of: {', '.join(names)}.")
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise AdpipeError(f"{path} is not valid TOML: {error}") from None
    for name, value in document.items():
        if not isinstance(value, dict):
            raise AdpipeError(f"{path}: '{name}' belongs to no command. Put it under a line reading [{command}].")
    if command not in document:
        raise AdpipeError(f"{path} has no [{command}] table.")
    return dict(document[command])
