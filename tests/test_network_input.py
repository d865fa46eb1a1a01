"""Reading and validation of edge lists, graph files and NetworkX graphs."""

import gzip
import random
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from helpers import SHORT_RUN_FLAGS
from scipy.io import mmwrite

from fastlex import FastlexError
from fastlex.config.spec_files import load_study
from fastlex.model import networks
from fastlex.model.networks import load_network

NAMED = {"ann": ["bo b", "cy"], "bo b": ["ann"], "cy": ["ann"]}
NUMBERED = {"1": ["2", "10"], "2": ["1"], "10": ["1"]}
CHAIN = {"1": [], "2": ["1"], "3": ["2"]}
MIXED = {"a": [], "b": ["a", "c"], "c": ["b"]}


def load_edge_text(text, **options):
    Path("edges.csv").write_text(text, encoding="utf-8", newline="")
    return load_network({"file": "edges.csv", **options})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ann,bo b\ncy,ann\n", NAMED),
        ("\ufeffSource;Target;Type\r\nann;bo b;x\r\n\r\ncy;ann;\r\n;;\r\n", NAMED),
        ("Friends, first wave\nsource,target\nann,bo b\nsource,target\ncy,ann\nann,cy", NAMED),
        ("#friends\n# ann,cy\nann,bo b\ncy,ann\n", NAMED),
        ("Source,Destination\nann,bo b\ncy,ann\n", NAMED),
        ("weight\tfrom\tto\n2\tann\tbo b\n2\tcy\tann\n", NAMED),
        ('"","V1","V2"\n"1","ann","bo b"\n"2","cy","ann"\n', NAMED),
        ('"from" "to"\n"1" "ann" "bo b"\n"2" "cy" "ann"\n', NAMED),
        (",0,1\n0,ann,bo b\n1,cy,ann\n", NAMED),
        ("0,1\nann,bo b\ncy,ann\n", NAMED),
        ("# FromNodeId\tToNodeId\n 1  2  # close\n10 1\n", NUMBERED),
        ("time,i,j\n20,1,2\n40,1,2\n60,10.0,1\n", NUMBERED),
        ("# time source target\n20 1 2\n40 10 1\n", NUMBERED),
        ("% sym positive\n% 2 3 3\n1 2 1 1000\n10 1 1 1020\n", NUMBERED),
        ("from,to\n#owls,b\n# c,d\n", {"#owls": ["b"], "b": ["#owls"]}),
        ('from,to\n"# owls",b\n#-x,b\n', {"# owls": ["b"], "#-x": ["b"], "b": ["# owls", "#-x"]}),
        ('from,to\n"# a note, quoted",\nann,bo b\ncy,ann\n', NAMED),
        ("from,to,weight\nann,bo b,\ncy,ann,\n", NAMED),
        ("from,to,weight\nann,bo b,1\ncy,ann,1\ncy,cy,\n", NAMED),
        ("from,to\nNan,Nat\n", {"Nan": ["Nat"], "Nat": ["Nan"]}),
        ("Source,Target,Type\na,b,Directed\nb,c,Undirected\n", MIXED),
        ("% asym unweighted\n1 2\n2 3\n", CHAIN),
        ("# Directed graph: wiki.txt\n# FromNodeId\tToNodeId\n1\t2\n2\t3\n", CHAIN),
        ("edge ID,source,target\n0,1,2\n1,1,10\n", NUMBERED),
        ("1.000e+00 2.000e+00\n1.000e+01 1.000e+00\n", NUMBERED),
        ("2;1.000\n1;2\n", {"1": ["2"], "2": ["1", "1000"], "1000": ["2"]}),
        ("ann,bo\u00a0b\ncy,ann\nbo b ,ann\n", NAMED),
        ("0 1\n", {"0": ["1"], "1": ["0"]}),
        ("v1,v2\nv3,v3\n", {"v1": ["v2"], "v2": ["v1"], "v3": []}),
        ("a,to\nfrom,to\n", {"a": ["to"], "from": ["to"], "to": ["a", "from"]}),
    ],
)
def test_common_edge_list_formats(text, expected):
    assert list(load_edge_text(text).to_adjacency_lists().items()) == list(expected.items())


@pytest.mark.parametrize(
    "write",
    [
        nx.write_edgelist,
        partial(nx.write_edgelist, data=False),
        partial(nx.write_edgelist, delimiter=","),
        lambda graph, path: nx.to_pandas_edgelist(graph).to_csv(path),
    ],
)
@pytest.mark.parametrize(
    "graph", [nx.cycle_graph(12), nx.grid_2d_graph(3, 11), nx.florentine_families_graph()]
)
def test_networkx_edge_list_round_trip(graph, write):
    nx.set_edge_attributes(graph, 0.5, "weight")
    write(graph, "edges.txt")
    network = load_network("edges.txt")
    assert network == load_network(graph)
    assert len(network.links) == 2 * graph.number_of_edges()


def test_agent_ids_are_independent_of_row_order():
    rng, edges = (
        random.Random(0),
        list(nx.connected_watts_strogatz_graph(120, 4, 0.3, seed=1).edges),
    )
    rng.shuffle(edges)
    network = load_edge_text("".join("{} {}\n".format(*rng.sample(edge, 2)) for edge in edges))
    assert network.labels == tuple(map(str, range(120)))
    assert network.links.tolist() == sorted([*map(list, edges), *([v, u] for u, v in edges)])
    assert network.links.dtype == np.int32


def test_directed_edge_points_to_the_hearer_and_isolated_nodes_are_kept():
    graph = nx.MultiDiGraph([("u", "v"), ("u", "v"), ("v", "v")])
    graph.add_node("alone")
    assert load_network(graph).to_adjacency_lists() == {"alone": [], "u": [], "v": ["u"]}


def test_unequal_weights_are_dropped_with_a_warning():
    nx.write_edgelist(nx.karate_club_graph(), "karate.txt")
    for source in (nx.karate_club_graph(), "karate.txt"):
        with pytest.warns(UserWarning, match="weights are not used"):
            assert len(load_network(source).links) == 2 * 78


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing\n", "no edges"),
        ("source,target\n", "no edges"),
        ("person,friend\nann,bob\n", "line 1, 'person,friend', may be a title, a header or an"),
        ("user,item\n1,1\n1,2\n", "key `columns`"),
        ("My friends\nann,bob\nbob,cy\n", "before a title"),
        ("20\t1\t2\n40\t1\t2\n40\t2\t3\n", "which of its 3 columns.*key `columns`"),
        ("20,ann,bob\n40,bob,cy\n", "which of its 3 columns"),
        ("2020-01-01,ann,17\n2020-01-02,bob,18\n", "which of its 3 columns"),
        ("20 1 2.5\n40 2 3.5\n", "which of its 3 columns"),
        ("0.5 1 2\n1.5 2 3\n", "which of its 3 columns"),
        ("from,to,i,j\n20,40,1,2\n", "which of its 4 columns"),
        ("0 1 0 1\n1 0 1 0\n0 1 0 1\n1 0 1 0\n", "a matrix"),
        (",a,b\na,0,1\nb,1,0\n", "a matrix"),
        ('"","V1","V2","V3"\n"1",0,1,1\n"2",1,0,1\n"3",1,1,0\n', "a matrix"),
        (",U1,U2,U3\ns1,1,2,1\ns2,2,1,3\n", "a matrix"),
        ("% bip unweighted\n1 1\n1 2\n", "bipartite"),
        ("speaker,hearer\nann,bob\n", "key `directed`"),
        ("1 2\n3,4\n5,6\n", "line 1, '1 2'"),
        ('from,to,note\na,b,"met at\nschool, twice"\n', "line 2 has an unclosed quote"),
        ("1 2\n3\n", "line 2 has a cell count of 1"),
        ("source,target\n1,2\n3,NA\n", "line 3 lacks one end"),
        ("source,target\nann,bob\n#N/A,cy\n", "line 3 lacks one end.*'#N/A'"),
        ("ann,bob\nbob,#REF!\n", "line 2 lacks one end.*'#REF!'"),
        ("source,target\n5,2,1\n", "line 2 has a cell count of 3"),
        ("i,j,weight\n1,2,0\n5,2,0.5\n", "the weight 0"),
        ("i,j,weight\n1,2,nan\n5,2,1\n", "no weight"),
        ("i,j,weight\n1,2,\n5,2,1\n", "no weight"),
        ("from;to;direction\na;b;directed\n", "key `directed`"),
        ("from,to,is_directed\na,b,true\n", "key `directed`"),
        ("Source,Target,Type\na,b,Directed\nb,c,Directd\n", "line 3 has the type 'Directd'"),
        ("Source,Target,Type\na,b,\nb,c,Directed\n", "line 2 has the type ''"),
        ("from,to\nann,None\n", "'None'.*NetworkX graph"),
        ("from,to\nann,null\n", "'null'"),
        ('ann,bob\n"# owls",bob\n', "may be a comment or an edge"),
        ("% sym signed\n1 2 -1\n", "the weight -1"),
        ("1,2\n3,4\nTotal,5\n", "but one is 'Total'"),
        ("ann,Bob\nbob,ann\n", "'Bob' and 'bob' may be one agent or two"),
        ("from,to\nann,bob\x00\nbob,cy\n", "invisible control character"),
        ("a,#b\n#b,c\n", "line 2, '#b,c', may be a comment or an edge"),
        ("from,to\nann,bob\n#ann,cy\n", "'#ann' may be an agent, or start a comment"),
        ("time,i,j\n20,1,2\n#40,2,3\n", "line 3, '#40,2,3', may be a comment"),
        ("".join(f"{n} {n + 1}\n" for n in range(10_000)), "10,001 agents"),
    ],
    ids=lambda text: text[:20],
)
def test_ambiguous_edge_lists(text, message):
    with pytest.raises(FastlexError, match=message):
        load_edge_text(text)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("20 1 2\n40 2 3\n", "2,3"),
        ("20 2 1 x\n40 3 2 y\n", (3, 2)),
        ("Wave 1\npupil,Best teacher,year\n2,1,2020\n3,2,2021\n", ["best teacher", "pupil"]),
        ("source,target\n2,1\n3,2\n", "2,1"),
    ],
)
def test_named_columns_are_source_and_target(text, columns):
    assert load_edge_text(text, columns=columns, directed=True).to_adjacency_lists() == CHAIN


@pytest.mark.parametrize("text", ["a,b,w\nann,bob,1\nbob,cy,2\n", "ann,bob,w\nann,bob,1\n"])
def test_header_above_a_numeric_column_is_not_an_edge(text):
    with pytest.raises(FastlexError, match="may be a title, a header or an edge"):
        load_edge_text(text, columns="1,2")


def test_numbered_columns_warn_if_the_first_edge_resembles_a_header():
    with pytest.warns(UserWarning, match="Line 1, 'person,friend', is read as an edge"):
        assert load_edge_text("person,friend\nann,bob\n", columns="1,2").agent_count == 4


def test_column_after_numbered_columns_1_and_2_is_the_weight():
    graph = nx.karate_club_graph()
    nx.write_weighted_edgelist(graph, "karate.txt")
    with pytest.warns(UserWarning, match="weights are not used"):
        assert load_network({"file": "karate.txt", "columns": "1,2"}) == load_network(graph)
    with pytest.raises(FastlexError, match="the weight 0"):
        load_edge_text("1 2 5\n2 3 0\n", columns="1,2")


def test_a_column_number_past_the_last_column():
    with pytest.raises(FastlexError, match="no column 7"):
        load_edge_text("1,2\n", columns="1,7")


def test_directed_overrides_the_file():
    network = load_edge_text("% asym\n1 2\n10 1\n", directed=False)
    assert network.to_adjacency_lists() == NUMBERED


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "a,x"}, "no header has one column 'a' and one 'x'"),
        ({"columns": "1,2"}, "may be a title, a header or an edge"),
        ({"columns": "0,1"}, "numbers from 1"),
        ({"columns": "a,a"}, "two different"),
        ({"columns": 2}, "two different"),
        ({"directed": "no"}, "true or false"),
        ({"colums": "a,b"}, "Did you mean 'columns'"),
        ({"file": None, "directed": True}, "its path with network="),
    ],
)
def test_invalid_network_options(options, message):
    with pytest.raises(FastlexError, match=message):
        load_edge_text("a,b\n1,2\n", **options)


def test_network_options_in_a_spec_and_as_flags(cli):
    Path("study").mkdir()
    Path("study/contacts.txt").write_text("20 1 2\n40 2 3\n")
    spec = 'preset = "lexicon-1998"\n[network]\nfile = "contacts.txt"\ncolumns = [2, 3]\n'
    Path("study/spec.toml").write_text(spec + "directed = true")
    assert load_study("study/spec.toml").network.to_adjacency_lists() == CHAIN
    flags = "--network study/contacts.txt --network-columns 2,3"
    for index, (arguments, link_count) in enumerate(
        [("study/spec.toml --undirected", 4), (f"lexicon-1998 {flags} --directed", 2)]
    ):
        cli(f"sweep {arguments} {SHORT_RUN_FLAGS} --seeds 1 -o {index}.h5")
        assert f"3 agents, {link_count} one-way links" in cli(f"info {index}.h5")
    assert "Preferred words" in cli(f"run lexicon-1998 {flags} {SHORT_RUN_FLAGS}")


@pytest.mark.parametrize("graph_type", [nx.Graph, nx.DiGraph])
@pytest.mark.parametrize(
    ("write", "name"),
    [
        (nx.write_graphml, "graph.graphml"),
        (nx.write_gexf, "graph.gexf"),
        (nx.write_gml, "graph.gml.gz"),
        (nx.write_pajek, "graph.net"),
        (lambda graph, path: mmwrite(path, nx.to_scipy_sparse_array(graph)), "graph.mtx"),
    ],
)
def test_graph_formats_keep_direction_and_isolated_nodes(graph_type, write, name):
    graph = graph_type([("1", "2"), ("2", "3")])
    graph.add_node("4")
    write(graph, name)
    assert load_network(name) == load_network(graph)
    assert load_network({"file": name, "directed": False}) == load_network(graph.to_undirected())


def test_a_gzipped_edge_list():
    Path("edges.txt.gz").write_bytes(gzip.compress(b"1 2\n10 1\n"))
    assert load_network("edges.txt.gz").to_adjacency_lists() == NUMBERED


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.mtx", "%%MatrixMarket matrix coordinate pattern general\n2 3 1\n1 3\n", "bipartite"),
        ("a.mtx", "1 2\n", "as Matrix Market"),
        ("a.graphml", "<graphml>", "as GraphML"),
        ("a.gml", 'graph [ node [ id 0 label "nan" ] ]', "'nan' is a missing value"),
        ("a.net", "*Vertices 2\n1 a\n2 b\n*Arcs\n*Edges\n1 2\n", "a single"),
        ("a.net", "*Vertices 3\n1 a\n2 a\n3 c\n*Edges\n1 2\n2 3\n", "same label"),
        ("a.net", "*Vertices 2\n1 a\n2 a\n*Edges\n1 3\n", "same label"),
        ("a.net", "*Vertices 2\n1 a\n2 b\n*Edges\n1 3\n", "undeclared vertex '3'"),
        ("a.net", "*Vertices 2 1\n1 a\n2 b\n*Edges\n1 2\n", "bipartite"),
        ("a.txt.gz", "1 2\n", "not a valid gzip file"),
    ],
)
def test_invalid_graph_files(name, text, message):
    Path(name).write_text(text)
    with pytest.raises(FastlexError, match=message):
        load_network(name)


@pytest.mark.parametrize("missing", [float("nan"), np.float32("nan"), pd.NA, pd.NaT])
def test_a_missing_value_is_not_a_node(missing):
    for source in (nx.Graph([("ann", missing)]), {"hears": {"ann": [], missing: ["ann"]}}):
        with pytest.raises(FastlexError, match="is a missing value"):
            load_network(source)


def test_unsupported_graph_format_is_rejected():
    Path("graph.lgl").write_text("# n0\nn1 1\nn2 1\n")
    with pytest.raises(FastlexError, match="not a list of edges"):
        load_network("graph.lgl")


def test_the_limit_on_links(monkeypatch):
    monkeypatch.setattr(networks, "MAX_LINKS", 10)
    with pytest.raises(FastlexError, match="12 links"):
        load_network(nx.complete_graph(4))
    with pytest.raises(FastlexError, match="by line 6 it exceeds the limit of 10 links"):
        load_edge_text("".join(f"0 {n}\n" for n in range(1, 7)) + "this line is not parsed\n")
    assert len(load_edge_text("1 2\n" * 20).links) == 2


def test_a_network_sets_the_agents_and_is_found_beside_its_spec():
    Path("study").mkdir()
    Path("study/edges.csv").write_text("1,2\n2,3\n")
    Path("study/spec.toml").write_text('preset = "lexicon-1998"\nnetwork = "edges.csv"')
    assert load_study("study/spec.toml").fixed_values["agents"] == 3
    assert load_study("study/spec.toml", set={"agents": 3, "groups": 3}).network.agent_count == 3


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"set": {"agents": 5}}, "has 3 agents"),
        ({"vary": {"agents": [3, 4]}}, "has 3 agents"),
        ({"set": {"neighbours": 2}}, "leave neighbours out"),
        ({"vary": {"rewiring": [0, 0.1]}}, "leave rewiring out"),
        ({"set": {"groups": 4}}, "more than agents=3"),
    ],
)
def test_parameters_that_conflict_with_a_network(flags, message):
    with pytest.raises(FastlexError, match=message):
        load_study("lexicon-1998", network=nx.path_graph(3), **flags)
