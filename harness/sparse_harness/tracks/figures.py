"""The figures that users are handed. They need no pyplot, and so open no window and are never left open."""

from io import BytesIO

from matplotlib.figure import Figure


class NotebookFigure(Figure):
    """A figure that a notebook shows as a picture. It shows a plain one so only once pyplot has been used."""

    def _repr_png_(self) -> bytes:
        png = BytesIO()
        self.savefig(png, format="png")
        return png.getvalue()


def new_figure(width_inches: float, height_inches: float) -> Figure:
    """Return an empty figure, whose parts are laid out so that none overlap."""
    return NotebookFigure(figsize=(width_inches, height_inches), layout="constrained")
