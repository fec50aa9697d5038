import pytest

from handtraj_plugin.evaluation.compare import compare
from handtraj_plugin.evaluation.compare_format import format_comparison


@pytest.fixture
def queries(query):
    return [query(index, f"c{index // 2}", template="A|B & <i>_" if index < 4 else None) for index in range(40)]


@pytest.fixture
def run(answer):
    return lambda hits: [answer(i, (10, 20) if i in hits else (0, 1), clip=f"c{i // 2}") for i in range(40)]


def test_one_run_of_each(queries, run):
    result = compare([run(range(10))], [run(range(2, 36))], queries)
    cell = dict(result["overall"]["R1@0.3"])
    low, high = cell.pop("interval")
    assert cell == {"baseline": 25, "candidate": 85, "difference": 60, "won": 26, "lost": 2}
    assert 0 < low < 60 < high < 100
    assert result["templates"]["A|B & <i>_"]["R1@0.3"]["interval"] is None
    assert compare([run(range(10))], [run(range(2, 36))[::-1]], queries[::-1]) == result
    text = format_comparison(result)
    assert f"* [+{low:.2f}, +{high:.2f}]" in text
    assert "do not cover variation between training seeds" in text and "fewer than 5 clips" in text


def test_several_seeds_are_averaged_and_widen_the_interval(queries, run):
    steady = compare([run(range(10))] * 2, [run(range(20))] * 2, queries)
    erratic = compare([run(range(10))] * 2, [run(range(4)), run(range(36))], queries)
    cells = [result["overall"]["R1@0.3"] for result in (steady, erratic)]
    assert [cell["difference"] for cell in cells] == [25, 25]
    assert cells[1]["interval"][0] < 0 < cells[0]["interval"][0]
    assert "means of 2 and 2 runs" in format_comparison(erratic)


def test_names_stay_text_in_markdown_and_latex(queries, run):
    result = compare([run(range(10))[:-1]], [run(())], queries)
    tables = (format_comparison(result, style, names=("50%_a", r"\b")) for style in ("markdown", "latex"))
    markdown, latex = (" ".join(table.split()) for table in tables)
    assert r"| A\|B \& \<i\>\_ | 4 | 100.00 | 0.00 | -100.00 | n/a | 0 | 4 |" in markdown
    assert r"A\textbar{}B \& \ensuremath{<}i\ensuremath{>}\_ & 4 & 100.00 & 0.00 & $-$100.00 & n/a & 0 & 4 \\" in latex
    assert r"Overall & N & 50\%\_a & \textbackslash{}b & Difference & 95\% interval" in latex
    assert r"50\%\_a: 1 queries have no prediction" in latex
