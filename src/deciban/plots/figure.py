"""A figure that shows text as written, and needs neither pyplot nor a screen."""

import io
import logging
import warnings
from functools import cache
from pathlib import Path
from typing import Self

import matplotlib
from matplotlib import font_manager
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.text import Text

from deciban.core.files import open_atomic_output
from deciban.plots.style import PathLike, format_of

_PRINT_DPI, _SCREEN_DPI = 200, 110
_MAX_SIDE_PIXELS = 12_000

_log = logging.getLogger(__name__)
_BUNDLED_FONT = "DejaVu Sans"
_FALLBACK_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Zen Hei", "Droid Sans Fallback"),
    *("Noto Sans Devanagari", "Noto Sans Tamil", "Noto Sans Thai"),
    *("PingFang SC", "Hiragino Sans", "Arial Unicode MS"),
    *("Microsoft YaHei", "Yu Gothic", "Malgun Gothic", "Nirmala UI", "Leelawadee UI"),
)


@cache
def get_font_families() -> tuple[str, ...]:
    """Return the default font, the installed fallback fonts and `sans-serif`. Matplotlib warns about missing fonts."""
    installed = font_manager.fontManager.get_font_names()
    return _BUNDLED_FONT, *(name for name in _FALLBACK_FONTS if name in installed), "sans-serif"


def find_missing_glyphs(text: str) -> list[str]:
    """Return the characters of `text` that none of the fonts has."""
    paths = [font_manager.findfont(font_manager.FontProperties(family=[name])) for name in get_font_families()]
    fonts = list(map(font_manager.get_font, paths))
    return [c for c in dict.fromkeys(text) if c != "\n" and not any(font.get_char_index(ord(c)) for font in fonts)]


class Plot(Figure):
    def finish(self, path: PathLike | None) -> Self:
        """Set the fonts and disable math parsing for all text, save the figure if `path` is given, and return it.

        Call it after all drawing. Raises `InputError` unless `path` is None or ends in `.png` or `.svg`.
        """
        for text in self.findobj(Text):
            text.set(parse_math=False, usetex=False, fontfamily=list(get_font_families()))
        if path is not None:
            self._save(Path(path).expanduser())
        return self

    def draw(self, renderer: RendererBase) -> None:
        """Draw the figure, suppressing Matplotlib's warnings about missing glyphs and unsupported scripts."""
        with warnings.catch_warnings():  # There would be one for each character; saving gives one note instead.
            warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
            super().draw(renderer)

    def _repr_png_(self) -> bytes:
        """Return a PNG for notebooks, which otherwise display a figure only after pyplot has been used."""
        return self._render("png", _SCREEN_DPI)

    def _save(self, path: Path) -> None:
        """Write the image to `path` atomically. Logs a warning if a PNG has a character that no font provides."""
        format = format_of(path)
        with open_atomic_output(path) as output:
            output.buffer.write(self._render(format, _PRINT_DPI))
        if format == "png" and (
            missing_glyphs := find_missing_glyphs("".join(text.get_text() for text in self.findobj(Text)))
        ):
            _log.warning("no font was found for %r, so the PNG shows boxes; an SVG keeps the text", missing_glyphs[0])

    def _render(self, format: str, dpi: int) -> bytes:
        """Return the image file. It is deterministic, and an SVG's text stays searchable."""
        image, dpi = io.BytesIO(), min(dpi, int(_MAX_SIDE_PIXELS / max(self.get_size_inches())))
        with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "deciban", "savefig.bbox": None}):
            self.savefig(image, format=format, dpi=dpi, metadata={"Date": None})
        return image.getvalue()
