from itertools import pairwise
from xml.etree import ElementTree

from cudaresolve import data
from cudaresolve.catalog.database import Database
from tools import support_page


def test_the_committed_page_and_chart_are_current():
    for path, text in support_page.render().items():
        assert path.read_text("utf-8") == text, "run `python tools/support_page.py`"


def test_runs_part_where_support_changes():
    runs = support_page.runs(Database(data.ROOT / "measured"), "torch")
    assert all(newer.cells != older.cells for newer, older in pairwise(runs))
    run = next(run for run in runs if run.releases.startswith("2.8.0 to "))
    cells = {architecture.arch: str(cell) for architecture, cell in run.cells}
    assert (cells[61], cells[70], cells[120]) == ("", "525", "570")


def test_the_chart_is_well_formed():
    texts = ElementTree.parse(support_page.DOCS / "support.svg").getroot().itertext()
    assert {*support_page.CHARTED, "Blackwell", "sm_120"} <= set(texts)
