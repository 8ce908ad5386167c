import subprocess
import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from deciban import plots
from deciban.core.errors import InputError, MissingExtraError
from deciban.plots.labels import format_label, measure_text_width

pytestmark = pytest.mark.filterwarnings("error")

PNG = b"\x89PNG"
SPECIAL_CHARACTERS = "$\\x^$<&\x1b\ud800\uffff颤"


def draw_network(path):
    root = SimpleNamespace(label=SPECIAL_CHARACTERS, value=1, weight=None, is_leaf=True, count=1, children=[])
    return plots.network(root, title=SPECIAL_CHARACTERS, path=path)


@pytest.mark.parametrize(
    "draw",
    [
        lambda path: plots.precision_recall({SPECIAL_CHARACTERS: [1, 0]}, path=path),
        lambda path: plots.beta_posteriors([True], term=SPECIAL_CHARACTERS, path=path),
        lambda path: plots.evidence_arrows(
            [(SPECIAL_CHARACTERS, 1)], start=0, log_odds=True, title=SPECIAL_CHARACTERS, path=path
        ),
        draw_network,
    ],
)
def test_users_text_stays_text(draw, tmp_path, caplog):
    figure = draw(tmp_path / "plot.SVG")
    assert "$\\x^$<&���颤" in "".join(ElementTree.parse(tmp_path / "plot.SVG").getroot().itertext())
    assert figure._repr_png_().startswith(PNG)
    assert not caplog.records


def test_characters_that_no_font_has_give_one_note(tmp_path, caplog):
    plots.precision_recall({"\U00050000\U00050001": [1, 0]}, path=str(tmp_path / "plot.png"))
    assert (tmp_path / "plot.png").read_bytes().startswith(PNG)
    assert [record.name for record in caplog.records] == ["deciban.plots.figure"]


def test_long_labels_keep_both_ends():
    assert format_label("start" + "-" * 99 + "end", 12) == "start--…-end"
    assert measure_text_width(format_label("颤" * 99, 12)) <= 12


def test_the_same_plot_is_the_same_file(tmp_path):
    for name in "ab":
        plots.posterior_curves([6], path=tmp_path / f"{name}.svg")
    assert (tmp_path / "a.svg").read_bytes() == (tmp_path / "b.svg").read_bytes()


@pytest.mark.parametrize(("name", "message"), [("plot.jpg", r"\.png or \.svg"), ("no/plot.png", "can't be written")])
def test_a_bad_path_leaves_nothing(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        plots.posterior_curves([6], path=tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_missing_matplotlib_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(MissingExtraError, match=r"'\.\[plot\]"):
        plots.posterior_curves([6])


def test_matplotlib_loads_on_use_and_pyplot_never():
    script = """
import sys, deciban.plots
assert not {"matplotlib", "scipy"} & set(sys.modules)
deciban.plots.posterior_curves([6])._repr_png_()
assert "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
