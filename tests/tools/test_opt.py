"""The flags and the output formats of `relight opt`, and `relight.optimize`."""

import os
import pty
import subprocess
import sys
import xml.etree.ElementTree as ET
from pathlib import Path

import networkx
import pytest

import relight
from archives import Module
from commands import command, log_of, report, use
from models import LINEAR

pytestmark = pytest.mark.usefixtures("scratch_folder")

MARKUP = "<script>&lt;']]>"
WITH_BLOCKS_AND_MARKUP = Module(
    f"""
    def forward(self, x: Tensor, flag: bool=True) -> Tensor:
      if flag:
        y = torch.relu((getattr(self, "{MARKUP}")).forward(x, ))
      else:
        y = torch.neg(x)
      return y
    """,
    {MARKUP: LINEAR},
)


def test_the_summary_follows_the_nodes_from_pass_to_pass():
    runs = report("opt model.pt")["passes"]
    assert [run["nodes_before"] for run in runs[1:]] == [run["nodes_after"] for run in runs[:-1]]
    assert {run["name"] for run in runs} <= set(report("opt --list-passes"))
    assert log_of("opt model.pt").split()[-2:] == [str(runs[0]["nodes_before"]), str(runs[-1]["nodes_after"])]
    assert report("opt model.pt -O0")["passes"] == []


def test_printing_and_timing_passes():
    line = "opt model.pt --verify-each --passes inline_calls,unroll_loops"
    assert "# after unroll_loops (no change)" in log_of(f"{line} --print-after-all")
    changed = log_of(f"{line} --print-changed")
    assert ("# after inline_calls" in changed, "unroll_loops" in changed) == (True, False)
    assert "unroll_loops" in log_of(f"{line} --time-passes")


def test_the_bisect_limit_stops_the_pipeline():
    assert command("opt model.pt --bisect-limit 0") == command("opt model.pt -O0")
    assert command("opt model.pt --bisect-limit 1") == command("opt model.pt --passes inline_calls")
    assert "bisect: ran pass 2, freeze_attributes" in log_of("opt model.pt --bisect-limit 2")


def test_python_runs_the_same_pipeline():
    result = relight.optimize("model.pt")
    assert result.ir == command("opt model.pt")
    assert [run.name for run in result.passes] == [run["name"] for run in report("opt model.pt")["passes"]]
    assert "prim::GetAttr" in relight.optimize("model.pt", "out.pt", passes=["inline_calls"]).ir
    assert relight.load("out.pt").describe() == ("cats", True)
    assert relight.pass_names() == report("opt --list-passes")


def test_graphml_is_a_real_graph_of_all_that_forward_reaches():
    use(WITH_BLOCKS_AND_MARKUP)
    command("opt model.pt -O0 -o a.graphml")
    graph = networkx.read_graphml("a.graphml")
    nodes = {data["kind"]: node for node, data in graph.nodes(data=True)}
    assert graph.has_edge(nodes["prim::CallMethod"], nodes["aten::relu"])
    assert graph.nodes[graph.nodes[nodes["aten::neg"]]["block"]]["parent"] == nodes["prim::If"]
    assert graph.in_degree(nodes["aten::linear"]) == 3
    assert f'"{MARKUP}"' in dict(graph.nodes(data="attr.name")).values()

    networkx.write_graphml(graph, "b.graphml")
    assert command("opt a.graphml -O0") == command("opt b.graphml -O0") == command("opt model.pt -O0")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("</graphml>", "", "not XML"),
        (">aten::tanh<", ">aten::tanhh<", "not a known overload"),
        ('source="n0"', 'source="absent"', "absent"),
        ('"edge.output">0<', '"edge.output">7<', "no such output"),
        ('"edge.input">0<', '"edge.input">9<', "has no edge"),
        ('"node.types">Tensor<', '"node.types">int<', "node n"),
    ],
)
def test_broken_graphml_is_refused_with_the_place(old, new, message):
    command("opt model.pt -o a.graphml")
    Path("a.graphml").write_text(Path("a.graphml").read_text().replace(old, new))
    assert message in command("opt a.graphml", status=3)


def test_a_picture_has_modules_shapes_and_kernels_and_no_markup_from_the_model():
    use(WITH_BLOCKS_AND_MARKUP)
    command("opt model.pt -i 2x4 -o model.svg")
    texts = [element.text.strip() for element in ET.parse("model.svg").findall(".//{*}text")]
    assert f"linear ({MARKUP})" in [" ".join(text.split()) for text in texts]
    assert {"2\N{MULTIPLICATION SIGN}3", "then", "else", "neg"} <= set(texts)
    assert texts.count("kernel 1") == 2


def test_svg_without_graphviz_says_what_to_install(monkeypatch):
    monkeypatch.setenv("PATH", ".")
    assert "graphviz" in command("opt model.pt -o model.svg", status=4)
    command("opt model.pt -o model.dot")
    assert Path("model.dot").read_text().startswith("digraph")


def on_a_terminal(line, **variables):
    """The standard error of a command, if that is a terminal."""
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | variables
    subprocess.run([sys.executable, "-m", "relight", *line.split()], stderr=theirs, env=environment)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        return terminal.read(4096).decode()


def test_colour_needs_a_terminal_and_obeys_no_color():
    assert "\033[" in on_a_terminal("opt absent.pt")
    assert on_a_terminal("opt absent.pt", NO_COLOR="1").startswith("error:")
    assert command("opt absent.pt", status=3).startswith("error:")


def test_long_work_shows_progress_on_a_terminal():
    assert "timing... 1 s" in on_a_terminal("bench model.pt -i 4096x4 -O0 --seconds 1.5")


@pytest.mark.parametrize("name", ["inspect", "run", "opt", "verify", "bench", "profile", "compile", "ops"])
def test_each_command_has_an_example_and_json(name):
    text = command(f"{name} --help")
    assert f"Example: relight {name} " in text
    assert "--json" in text
