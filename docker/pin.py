"""Pins the image to the versions installed here. Run the tests in this environment first.

python docker/pin.py
"""

import tomllib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

HERE = Path(__file__).parent
EXTRAS = ("antspynet", "vlm")
IMAGE_PYTHON = "3.11.2"  # Debian 12's


def direct_requirements() -> list[Requirement]:
    project = tomllib.loads((HERE.parent / "pyproject.toml").read_text())["project"]
    optional = [line for extra in EXTRAS for line in project["optional-dependencies"][extra]]
    return [Requirement(line) for line in project["dependencies"] + optional]


def installed_closure(requirements: list[Requirement]) -> dict[str, str]:
    """The version of each requirement, and of all that it needs in turn."""
    waiting, seen = list(requirements), set()
    while waiting:
        requirement = waiting.pop()
        name = canonicalize_name(requirement.name)
        for extra in {"", *requirement.extras}:
            if (name, extra) not in seen:
                seen.add((name, extra))
                needs = map(Requirement, metadata.requires(name) or [])
                waiting += [need for need in needs if not need.marker or need.marker.evaluate({"extra": extra})]
    return {name: metadata.version(name) for name, _ in sorted(seen)}


if __name__ == "__main__":
    versions = installed_closure(direct_requirements())
    for name, version in versions.items():
        if IMAGE_PYTHON not in SpecifierSet(metadata.metadata(name).get("Requires-Python", "")):
            raise SystemExit(f"{name} {version} does not run on the image's Python {IMAGE_PYTHON}. Downgrade it.")
    pins = [f"{name}=={version}\n" for name, version in versions.items()]
    (HERE / "requirements.txt").write_text("# Written by pin.py, for Python 3.11 on x86-64 Linux.\n" + "".join(pins))
