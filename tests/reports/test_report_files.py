import base64
import re
import shutil
from contextlib import chdir, redirect_stdout
from html.parser import HTMLParser
from io import StringIO
from pathlib import Path
from typing import NamedTuple

import pytest
from synthetic_runs import load_comparison, parse_csv, update_json, write_run

from gridschool.cli import report
from gridschool.reports.figures import render_figures
from gridschool.reports.paper_tables import render_latex

MARKUP_VALUES = ["<script>alert(1)</script>", "=1+1", r"$\frac{$", "_[bold]x"]


class Report(NamedTuple):
    """The output directory and the terminal output of `gridschool report`."""

    directory: Path
    stdout: str

    def read_text(self, name):
        return (self.directory / name).read_text()

    def read_column(self, name, column):
        return [row[column] for row in parse_csv((self.directory / name).read_bytes())]

    def list_figure_titles(self):
        return re.findall(r'<img alt="([^"]+)"', self.read_text("report.html"))


def run_report(*arguments):
    with redirect_stdout(StringIO()) as stdout:
        report.main(["runs", "--out", "out", *arguments])
    return Report(Path("out").absolute(), stdout.getvalue())


@pytest.fixture(scope="module")
def three_seed_report(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("three_seeds")):
        for seed, success_count in enumerate([6, 8, 10]):
            directory = write_run(str(seed), validations_to_target=2 + seed, seed=seed, algorithm="ppo")
            missions = {"open": {"episodes": 10, "successes": success_count}, "put": {"episodes": 10, "successes": 10}}
            scores = {"success_rate": 0.5 + success_count / 20, "missions": missions}
            update_json(directory / "result.json", levels={"A": scores})
        return run_report("--rename", "ppo", "PPO")


@pytest.fixture(scope="module")
def markup_report(tmp_path_factory):
    """A report of curriculum runs whose level name and config values contain markup."""
    with chdir(tmp_path_factory.mktemp("markup")):
        for index, value in enumerate(MARKUP_VALUES):
            write_run(str(index), level="<b>$\\x$", note=value, stages=[["x"], ["y"]])
        return run_report()


def write_run_without_figures():
    """Write an unfinished run, whose report is fast because it has no figures."""
    write_run("running", status="running")


def test_summary_csv_has_median_costs(three_seed_report):
    assert three_seed_report.read_column("summary.csv", "episodes") == ["150.0"]
    assert three_seed_report.read_column("summary.csv", "steps") == ["3000.0"]


def test_runs_csv_has_a_row_per_run(three_seed_report):
    assert three_seed_report.read_column("runs.csv", "seed") == ["0", "1", "2"]
    assert three_seed_report.read_column("runs.csv", "success") == ["0.8", "0.9", "1.0"]
    assert three_seed_report.read_column("runs.csv", "episodes_to_target") == ["100.0", "150.0", "200.0"]


def test_curves_csv_has_a_row_per_validation(three_seed_report):
    assert three_seed_report.read_column("curves.csv", "steps") == [str(1000 * count) for count in range(1, 10)] * 3
    assert three_seed_report.read_column("curves.csv", "success")[:2] == ["0.5", "1.0"]


def test_rename_replaces_text_in_labels(three_seed_report):
    assert three_seed_report.read_column("summary.csv", "setting") == ["PPO"]


def test_paper_tables_have_intervals(three_seed_report):
    assert "| PPO | 90.0 [63.1, 100.0] |" in three_seed_report.read_text("table.md")
    assert "PPO & 150 [16, 284]" in three_seed_report.read_text("table.tex")


def test_terminal_output_has_success_by_mission_category(three_seed_report):
    assert re.search(r"open +10 +PPO +80.0% \[26.2% to 100.0%]", three_seed_report.stdout)


def test_page_embeds_the_applicable_figures(three_seed_report, markup_report):
    titles = ["Test success", "Learning curves by steps", "Learning curves by seconds"]
    assert three_seed_report.list_figure_titles() == titles
    assert markup_report.list_figure_titles() == [*titles, "Curriculum"]


def test_pdf_figure_has_the_width_of_a_column(three_seed_report):
    assert b"/MediaBox [ 0 0 237.6 " in (three_seed_report.directory / "curves_steps.pdf").read_bytes()


@pytest.mark.parametrize("name", ["summary.csv", "runs.csv"])
def test_csv_escapes_formulas(markup_report, name):
    assert markup_report.read_column(name, "algorithm.note") == [MARKUP_VALUES[0], "'=1+1", *MARKUP_VALUES[2:]]


def test_paper_tables_escape_markup(markup_report):
    assert r"note=\$\textbackslash{}frac\{\$ & 100.0 \\" in markup_report.read_text("table.tex")
    assert r"| note=\<script\>alert(1)\</script\> | 100.0 |" in markup_report.read_text("table.md")


def parse_start_tags(page):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda name, attributes: tags.append((name, dict(attributes)))
    parser.feed(page)
    return tags


def test_page_escapes_markup(markup_report):
    tag_names = {name for name, _ in parse_start_tags(markup_report.read_text("report.html"))}
    assert tag_names.isdisjoint({"script", "b", "link", "a"})


def test_page_sources_are_inline_svg(markup_report):
    tags = parse_start_tags(markup_report.read_text("report.html"))
    sources = [attributes["src"] for _, attributes in tags if "src" in attributes]
    assert len(sources) == 4
    for source in sources:
        assert base64.b64decode(source.removeprefix("data:image/svg+xml;base64,")).startswith(b"<?xml")


def test_long_latex_table_is_split_into_floats():
    for index in range(40):
        write_run(str(index), rate=index)
    latex = render_latex(load_comparison()).decode()
    assert r"\caption{Test success in percent, with sampled actions, continued.}" in latex
    assert len(re.findall(r"rate=\d+ & 100.0", latex)) == 40


def test_generated_files_are_overwritten(three_seed_report):
    shutil.copytree(three_seed_report.directory, "out")
    write_run("a", algorithm="tqc")
    assert run_report().read_column("summary.csv", "setting") == ["tqc"]


@pytest.mark.parametrize("name", ["summary.csv", "report.html", "table.tex", "success.pdf"])
def test_user_file_is_not_overwritten(name, rejection):
    update_json(write_run("a") / "result.json", policy="heuristic")
    file = Path("out", name)
    file.parent.mkdir()
    file.write_text("user content")
    assert "would be replaced" in rejection("report", "runs", "--out", "out")
    assert list(Path("out").iterdir()) == [file]
    assert file.read_text() == "user content"


def test_only_generated_stale_figures_are_deleted(markup_report):
    shutil.copytree(markup_report.directory, "out")
    Path("out/curriculum.svg").write_text("user content")
    write_run_without_figures()
    run_report()
    assert [file.name for file in Path("out").glob("curriculum.*")] == ["curriculum.svg"]


def test_two_varying_keys_produce_a_heat_map():
    for n_quantiles in (5, 25):
        for n_critics in (1, 2):
            write_run(f"{n_quantiles}-{n_critics}", n_quantiles=n_quantiles, n_critics=n_critics)
    titles = [figure.title for figure in render_figures(load_comparison())]
    assert titles[-3:] == ["Heat map of success", "Heat map of seconds to target", "Heat map of steps to target"]


@pytest.mark.filterwarnings("error:constrained_layout")
def test_figures_keep_both_ends_of_long_labels():
    for name in "ab":
        level = f"first_{name}:{'Long' * 30}-last_{name}-v0"
        write_run(
            name,
            level=level,
            stages=[[level], ["B"]],
            algorithm=f"learner_{name}",
            note=f"{'x' * 90}_{name}",
            overrides=["algorithm.note=x"],
        )
    # matplotlib writes each line of text into an SVG comment.
    texts = {
        figure.name: "".join(re.findall(r"<!-- (.*) -->", figure.svg.decode()))
        for figure in render_figures(load_comparison())
    }
    for name in "ab":
        assert f"first_{name}" in texts["success"]
        assert f"last_{name}-v0" in texts["success"]
        assert f"learner_{name}" in texts["curriculum"]
        assert f"x_{name}" in texts["curriculum"]
