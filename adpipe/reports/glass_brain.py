"""Values on regions and edges, seen through an outline of the MNI brain. Each function returns an SVG file's bytes."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from nilearn import plotting

from adpipe._utils.arrays import BoolArray, FloatArray
from adpipe.reports.figures import style, to_svg
from adpipe.reports.matrices import SIGNED_COLOURS, signed_scale

_COLOURS = "YlOrRd"


@cache
@style()
def _outline() -> tuple[Figure, Any]:
    """The left hemisphere, from behind, the right hemisphere, and from above; with room for the colour bar."""
    # nilearn draws only on pyplot's figures, and places its axes itself.
    with pyplot.ioff():
        figure = pyplot.figure(figsize=(11, 3), layout="none")
    views = plotting.plot_glass_brain(None, display_mode="lyrz", axes=(0, 0, 0.9, 1), colorbar=False, figure=figure)
    pyplot.close(figure)
    for view in views.axes.values():
        _join_strokes(view.ax)
    return figure, views


def _join_strokes(axes: Axes) -> None:
    """nilearn's thousand short strokes are slow to save and to show."""
    alike = defaultdict(list)
    for patch in list(axes.patches):
        alike[patch.get_edgecolor(), patch.get_linewidth()].append(patch)
        patch.remove()
    for patches in alike.values():
        joined = PathPatch(Path.make_compound_path(*(patch.get_path() for patch in patches)))
        joined.update_from(patches[0])
        axes.add_artist(joined)


@style()
def _on_outline(draw: Callable[[Any], None], colours: ScalarMappable, unit: str) -> bytes:
    """The outline takes longer than all the rest, so it is drawn once, and cleared after each use."""
    figure, views = _outline()
    bare = {axes: set(axes.get_children()) for axes in figure.axes}
    # nilearn's own colour bar rounds its limits, and fails on a narrow range.
    bar = figure.add_axes((0.915, 0.12, 0.012, 0.76))
    try:
        draw(views)
        figure.colorbar(colours, cax=bar, label=unit)
        # Saving puts the style's layout back.
        figure.set_layout_engine("none")
        return to_svg(figure)
    finally:
        figure.delaxes(bar)
        for axes, children in bare.items():
            for artist in set(axes.get_children()) - children:
                artist.remove()


def _dots(
    centres_mm: FloatArray, values: FloatArray, sizes: FloatArray, scale: Normalize, colours: Colormap | str, unit: str
) -> bytes:
    order, mapping = np.argsort(sizes), ScalarMappable(scale, colours)
    shades = mapping.to_rgba(values[order])
    return _on_outline(lambda views: views.add_markers(centres_mm[order], shades, sizes[order]), mapping, unit)


def _lines(centres_mm: FloatArray, matrix: FloatArray, scale: Normalize, colours: Colormap | str, unit: str) -> bytes:
    def draw(views: Any) -> None:
        views.add_graph(
            matrix,
            centres_mm,
            node_color="0.3",
            node_size=np.where(matrix.any(axis=0), 18, 2),
            edge_cmap=colours,
            edge_vmin=scale.vmin,
            edge_vmax=scale.vmax,
            edge_kwargs={"linewidth": 2},
        )

    return _on_outline(draw, ScalarMappable(scale, colours), unit)


def warm_up() -> None:
    """Draws the outline, and loads the fonts."""
    regions(np.zeros((1, 3)), np.ones(1))


def regions(centres_mm: FloatArray, values: FloatArray, neutral: float = 0.0, unit: str = "") -> bytes:
    """A dot for each region, larger and darker the further its value is above ``neutral``."""
    highest = max(float(values.max()), neutral + 1e-6)
    sizes = np.interp(values, (neutral, highest), (6, 130))
    return _dots(centres_mm, values, sizes, Normalize(neutral, highest), _COLOURS, unit)


def signed_regions(centres_mm: FloatArray, values: FloatArray, marked: BoolArray, unit: str) -> bytes:
    """A dot for each region, red above zero and blue below, and large if it is ``marked``."""
    return _dots(centres_mm, values, np.where(marked, 110.0, 22.0), signed_scale(values), SIGNED_COLOURS, unit)


def edges(centres_mm: FloatArray, matrix: FloatArray, unit: str = "") -> bytes:
    """A line for each value above zero in a symmetric matrix."""
    return _lines(centres_mm, matrix, Normalize(0, float(matrix.max()) or 1), _COLOURS, unit)


def signed_edges(centres_mm: FloatArray, matrix: FloatArray, unit: str) -> bytes:
    """A line for each value that is not zero in a symmetric matrix: red above zero, and blue below."""
    return _lines(centres_mm, matrix, signed_scale(matrix[matrix != 0]), SIGNED_COLOURS, unit)
