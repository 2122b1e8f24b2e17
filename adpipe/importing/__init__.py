"""Region time series and matrices made elsewhere, into a derivatives folder."""

from typing import TYPE_CHECKING, Any

from adpipe.importing.settings import ImportSettings

if TYPE_CHECKING:
    from adpipe.importing.run import Imported, import_connectomes

__all__ = ["ImportSettings", "Imported", "import_connectomes"]


def __getattr__(name: str) -> Any:
    """Loads numpy and pandas only when the job is used, so that a bad setting is refused at once."""
    if name not in __all__:
        raise AttributeError(name)
    from adpipe.importing import run

    return getattr(run, name)
