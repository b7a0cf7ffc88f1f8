"""Labels beside points, none over another.

adjustText does the same, but takes many times as long.
"""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

_OFFSETS = [(x * far, y * far) for far in (8, 16) for x, y in ((0.7, 1), (0.7, -1), (-0.7, 1), (-0.7, -1), (1.3, 0))]
_MARGIN = 2


def place(ax: Axes, points: Sequence[tuple[str, float, float]]) -> None:
    """Earlier points choose first, and one with no free place beside it gets no label. Call it last."""
    # Sizes on the page are known only once the figure has been laid out.
    ax.figure.figure.draw_without_rendering()
    taken = [Bbox([spot, spot]).padded(_MARGIN) for spot in (ax.transData.transform((x, y)) for _, x, y in points)]
    for text, x, y in points:
        label = ax.annotate(
            text, (x, y), (0, 0), textcoords="offset points", fontsize=8, ha="center", va="center", in_layout=False
        )
        for offset in _OFFSETS:
            label.set_position(offset)
            if not (box := label.get_window_extent().padded(_MARGIN)).count_overlaps(taken):
                taken.append(box)
                break
        else:
            label.remove()
