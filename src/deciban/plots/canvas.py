"""Creates figures. Matplotlib is imported only when the first is created."""

from typing import TYPE_CHECKING

from deciban.core.extras import import_extra

if TYPE_CHECKING:
    from deciban.plots.figure import Plot


def create_plot(width: float, height: float) -> Plot:
    """Return an empty figure of this size in inches."""
    import_extra("matplotlib", "plot")
    from deciban.plots.figure import Plot

    return Plot(figsize=(width, height), layout="constrained", facecolor="white")
