"""A report is self-contained, shows the file's numbers and texts, and omits private details."""

import html
import json
import re
import shutil
from html.parser import HTMLParser
from pathlib import Path

import matplotlib.style
import pytest
from helpers import SHORT_RUN_FLAGS, assert_same_runs, mark_unfinished, run_short_sweep

import fastlex
from fastlex.analysis.formatting import format_estimate, format_p_value
from fastlex.reporting import html_report
from fastlex.reporting.privacy import redact_command

ROOT = Path(__file__).parents[1]
MARKUP = '</pre></title><script src="x.js">{{ 7 * 7 }}</script>'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.source, self.elements = Path(path).read_text("utf-8"), []
        self.feed(self.source)
        self.text = " ".join(html.unescape(re.sub(r"<[^>]*>", " ", self.source)).split())
        self.blocks = list(map(html.unescape, re.findall(r"<pre>\n(.*?)</pre>", self.source, re.S)))
        self.captions = [attributes["alt"] for tag, attributes in self.elements if tag == "img"]

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(html_report, "render_figures", lambda query: [])


@pytest.fixture
def no_pixels(monkeypatch):
    """Build the figures, but skip the slow rendering."""
    monkeypatch.setattr("fastlex.reporting.report_figures.render_figure", lambda *_: b"")


def test_report_is_self_contained_and_independent_of_the_style(grid_file, cli):
    cli(f"report {grid_file} -m success")
    page = Page("grid.html")
    assert page.captions == ["success by duration, visibility.", "success over time."]
    assert not {tag for tag, _ in page.elements} & {"script", "link", "iframe", "object"}
    urls = [attrs[key] for _, attrs in page.elements for key in attrs.keys() & {"src", "href"}]
    assert all(url.startswith(("#", "data:image/png;base64,iVBOR")) for url in urls)
    assert str(grid_file.parent) not in page.source
    for row in fastlex.summary(grid_file, measure="success").itertuples():
        value, interval = format_estimate(row.value, row.low, row.high)
        assert f"{row.point} {row.duration} {row.visibility:g} 24 {value} {interval}" in page.text
    assert "exists" in cli(f"report {grid_file}", status=1)
    with matplotlib.style.context("dark_background"):
        fastlex.report(grid_file, "grid.html", measure="success")  # raises unless it is identical


def test_options_of_summary_apply(grid_file, no_pixels):
    options = {"at": {"visibility": 0.9}, "versus": {"duration": 1}, "measure": "success"}
    page = Page(fastlex.report(grid_file, "a.html", title="Stays", after=0, **options))
    assert "<h1>Stays</h1>" in page.source and "cover 2 of the 6 points" in page.text
    for row in fastlex.summary(grid_file, after=0, **options).itertuples():
        value, interval = format_estimate(row.value, row.low, row.high)
        assert f"{value} {interval} p {format_p_value(row.p_value)}" in page.text
    page = Page(fastlex.report(grid_file, "b.html", time_to="success>2", at={"point": 0}))
    assert "over 9,000" in page.text and page.captions == ["share reaching success>2 over time."]


def test_spec_and_rules_in_the_page_reproduce_the_runs_without_agent_labels(no_figures):
    names = ["zoe", "yan", "xia", "wim", "val"]
    network = {"hears": {name: names[:index] for index, name in enumerate(names)}}
    rules = ROOT / "examples/rules/softmax.py"
    runs = run_short_sweep("a.h5", rules=rules, network=network, vary={"noise": [0, 1]}, seeds=2)
    page = Page(fastlex.report("a.h5", "a.html"))
    assert "zoe" not in page.source
    assert "zoe" in Page(fastlex.report("a.h5", "b.html", include_private=True)).source
    Path("spec.toml").write_text(page.blocks[0], "utf-8")
    Path("rules.py").write_text(page.blocks[1], "utf-8")
    assert_same_runs(runs.drop_vars("label"), fastlex.sweep("spec.toml"))
    assert "the spec below lacks it" in Page(fastlex.report(runs, "c.html")).text


def test_stored_text_stays_text_and_is_not_executed(no_figures):
    runs = run_short_sweep(world=ROOT / "examples/worlds/storm.py", seeds=2)
    spec, code = json.loads(runs.spec), f"\nSIZE = open('executed', 'w').write({MARKUP!r})\n"
    spec["world"] |= {"text": spec["world"]["text"] + code, "name": "<b>.py"}
    spec["rules"] = {"text": code + "# /home/ann/x", "parameters": {}, "measures": []}
    provenance = [{"command": f"fastlex '{MARKUP}'", "time": MARKUP, "host": "node7"}]
    runs.attrs |= {"spec": json.dumps(spec), "provenance": json.dumps(provenance)}
    with pytest.warns(UserWarning, match="rules, which contains the path /home/ann"):
        page = Page(fastlex.report(runs, "a.html", title=MARKUP))
    assert not {tag for tag, _ in page.elements} & {"script", "b"}
    assert {spec["rules"]["text"], spec["world"]["text"]} <= set(page.blocks)
    assert not Path("executed").exists() and "node7" not in page.source


def test_directories_are_shown_only_on_request(cli, tmp_path, no_figures):
    cli(f"sweep concepts-1999 {SHORT_RUN_FLAGS} --seeds 2 -o {tmp_path / 'a.h5'}")
    cli(f"report {tmp_path / 'a.h5'}")
    cli("report a.h5 -o b.html --include-private")
    assert "--seeds 2 -o a.h5" in Page("a.html").text and tmp_path.name not in Page("a.html").text
    assert tmp_path.name in Page("b.html").text


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("fastlex sweep x --scheduler tcp://node7:8786", "fastlex sweep x --scheduler ..."),
        ("fastlex sweep x --scheduler node7:8786", "fastlex sweep x --scheduler ..."),
        (r"fastlex.exe merge 'C:\Users\Ann Lee\a.h5'", "fastlex.exe merge a.h5"),
        ("fastlex sweep --out=/home/ann/a.h5 -o/ann/b.h5", "fastlex sweep --out=a.h5 -ob.h5"),
        ("fastlex reproduce -o /home/ann.lee", "fastlex reproduce -o ..."),
        ("fastlex sweep '/home/ann", "fastlex ..."),
        ("fastlex.sweep() in Python", "fastlex.sweep() in Python"),
        ("train.py --token 123", "a Python program"),
    ],
)
def test_commands_are_redacted(command, expected):
    assert redact_command(command) == expected


def test_many_points_are_sampled_in_the_table_and_omitted_from_the_spec(monkeypatch, no_pixels):
    monkeypatch.setattr(html_report, "MAX_TABLE_POINTS", 3)
    monkeypatch.setattr(html_report, "MAX_SPEC_VALUES", 10)
    runs = run_short_sweep(points=[{"duration": n} for n in range(1, 22)], seeds=2)
    page = Page(fastlex.report(runs, "a.html", measure="success"))
    assert re.findall(r"<tr><td>(\d+)</td>", page.source) == ["0", "10", "20"]
    assert "shows 3 of the 21 points" in page.text and "too many points" in page.text
    assert page.captions[1] == "success over time, at 6 of the 21 points."


def test_a_grid_with_too_many_heat_maps_gets_scatter_plots(no_pixels):
    vary = {name: [0.1, 0.2, 0.3, 0.4] for name in ("noise", "arrival", "use_rate", "value_rate")}
    runs = run_short_sweep(vary=vary, seeds=1, steps=20)
    page = Page(fastlex.report(runs, "a.html", measure="success"))
    assert page.captions == ["success by noise, arrival, use_rate, value_rate."]


def test_a_saltelli_design_gets_the_sobol_indices_of_a_measure_that_varies(monkeypatch, no_pixels):
    monkeypatch.setattr("fastlex.analysis.sobol.RESAMPLE_COUNT", 20)
    design = {"kind": "saltelli", "samples": 8, "bounds": {"arrival": [0, 1], "noise": [0, 1]}}
    runs = run_short_sweep(design=design, seeds=1, communication=False, bin=600)
    page = Page(fastlex.report(runs, "a.html", measure="coherence,success"))
    assert page.captions[0] == "Sobol indices of success."


def test_an_unfinished_old_file_is_marked_and_cites_its_release(no_figures):
    mark_unfinished(shutil.copy(ROOT / "tests/data/format-2.h5", "a.h5"), 0)
    with pytest.warns(UserWarning, match="unfinished"):
        text = Page(fastlex.report("a.h5", "a.html")).text
    assert "The sweep is unfinished" in text and "7 of 12 done" in text
    assert "fastlex , version 2.0.0" in text
    citation = (ROOT / "CITATION.cff").read_text("utf-8")
    fields = re.findall(r"(?:title|year|- name): (.*)", citation)
    assert len(fields) == 8 and all(field in text for field in fields)


@pytest.mark.parametrize(
    ("flags", "hint"),
    [("-o a.pdf", "Choose from: .html"), ("-m sucess", "Did you mean"), ("-o b/a.html", "exist")],
)
def test_invalid_options_write_nothing(grid_file, cli, flags, hint):
    assert hint in cli(f"report {grid_file} {flags}", status=1)
    assert not list(Path().iterdir())


def test_labels_in_the_lists_of_a_role_are_private(cli, no_figures):
    Path("edges.csv").write_text("zoe,yan\nyan,xia\nxia,zoe\n")
    flags = "--network edges.csv --set deaf.agents=zoe,xia --set deaf.noise=1 --seeds 2"
    cli(f"sweep concepts-1999 {SHORT_RUN_FLAGS} {flags} -o a.h5")
    page = Page(fastlex.report("a.h5", "a.html"))
    assert "list of agents, for the role deaf" in page.text
    assert "zoe" in Page(fastlex.report("a.h5", "b.html", include_private=True)).text
    Path("spec.toml").write_text(page.blocks[0], "utf-8")
    with fastlex.load("a.h5") as runs:
        assert_same_runs(runs.drop_vars("label"), fastlex.sweep("spec.toml"))
        assert "zoe" not in page.source + Page(fastlex.report(runs, "c.html")).source
