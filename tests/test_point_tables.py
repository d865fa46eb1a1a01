"""Reading of point tables in the formats of common programs."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fastlex import FastlexError
from fastlex.config.spec_files import load_study

TABLE = {"duration": [2, 1200], "use_rate": [0.125, 0.5], "memory": [False, True]}
CLEAN = "duration,use_rate,memory\n2,0.125,false\n1200,0.5,true\n"


def load_columns(points):
    columns = load_study("concepts-1999", points=points).points.columns
    return {name: column.tolist() for name, column in columns.items()}


def read_columns(text, encoding="utf-8"):
    Path("points.csv").write_text(text, encoding=encoding, newline="")
    return load_columns("points.csv")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r"),
        "\ufeffDuration,Use_Rate,MEMORY\r\n2,0.125,FALSE\r\n\r\n1200,0.5,TRUE\r\n,,\r\n",
        "duration;use_rate;memory\n2;0,125;0\n1.200;0,5;1",
        "sep=;\nduration;use_rate;memory\n2;12,5%;0\n1 200;50 %;1",
        "duration\tuse rate\tmemory\n2\t1.25E-01\tno\n1200.0\t.5\tyes\n",
        '\n"duration", "use_rate", "memory",\n"2", "0.125", "false",\n1200 , 0.5 , true,\n',
        CLEAN.replace("1200", '"1,200"'),
        'duration,use_rate,memory\n2,"0,125",false\n1200,"0,5",true\n',
        "Noise, first try\nexported 2024-01-02,,\n\n" + CLEAN,
        "# agents,words\n" + CLEAN + "# 3,0.5,true\n",
        "duration,use_rate,memory\n2,0.125,false\nduration,use_rate,memory\n1200,0.5,true\n",
        '"","duration","use_rate","memory"\n"1",2,0.125,FALSE\n"2",1200,0.5,TRUE\n',
        '"duration" "use_rate" "memory"\n"1" 2 0.125 FALSE\n"2" 1200 0.5 TRUE\n',
        "| duration | use_rate | memory |\n|--|--|--|\n| 2 | 0.125 | no |\n| 1200 | 0.5 | yes |",
    ],
)
def test_common_table_formats(text):
    assert read_columns(text) == TABLE


def test_utf16_table():
    assert read_columns(CLEAN.replace(",", "\t"), "utf-16") == TABLE


@pytest.mark.parametrize(("delimiter", "header_delimiter"), [(",", ","), (" ", " "), (" ", ", ")])
@pytest.mark.parametrize("fmt", ["%.18e", "%.3f"])
def test_numpy_savetxt_output(delimiter, header_delimiter, fmt):
    rows = np.transpose(list(TABLE.values()))
    np.savetxt("points.txt", rows, fmt, delimiter, header=header_delimiter.join(TABLE))
    assert load_columns("points.txt") == TABLE


@pytest.mark.parametrize("index", [None, "duration", ["duration", "use_rate"]])
def test_data_frame_and_its_csv(index):
    frame = pd.DataFrame(TABLE, index=[7, 3])
    frame = frame.set_index(index) if index else frame
    frame.to_csv("points.csv")
    assert load_columns(frame) == load_columns("points.csv") == TABLE


def test_rounding_error_is_stripped():
    frame = pd.DataFrame({"noise": [0.1 * 3], "hearing": np.float32([0.1])})
    frame.to_csv("points.csv")
    assert load_columns(frame) == load_columns("points.csv") == {"noise": [0.3], "hearing": [0.1]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("duration\n1\n", {"duration": [1]}),
        ("\tduration\n0\t5\n", {"duration": [5]}),
        ("duration\n1,200\n", {"duration": [1200]}),
        ("use rate\n0,5\n1\n0,125\n", {"use_rate": [0.5, 1, 0.125]}),
        ("invention\n1,250\n0,5\n", {"invention": [1.25, 0.5]}),
    ],
)
def test_a_table_with_one_column(text, expected):
    assert read_columns(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("agents,words\n2,\n", "line 2: words is empty"),
        ("noise,agents\n0.5,3\n#DIV/0!,4\n", "line 3: noise must be a number, not '#DIV/0!'"),
        ("noise;agents\n#NV;4\n0,5;3\n", "line 2: noise must be a number, not '#NV'"),
        ("noise\n0.5\n#N/A\n", "line 3: noise must be a number, not '#N/A'"),
        ("agents,words\n2,3,4\n", "line 2: column 3 has a value but no parameter name"),
        ("agents,noise\n2,0,5\n", "does a number have a comma"),
        (",agents\n0.5,2\n", "column 1 has a value but no parameter name"),
        ("agents;duration\n2;1.000\n", "line 2: duration is 1.000, which may be thousands"),
        ("agents;invention\n2;1,000\n", "line 2: invention is 1,000, which may be thousands"),
        ("agents,duration\n2,1.200\n", "duration must be an integer"),
        ("agents,Agents\n2,3\n", "two columns"),
        ("agnets\n2\n", "line 1: Unknown parameter 'agnets'"),
        ("noise\nagnets,words\n2,3\n", "line 2: Unknown parameter 'agnets'"),
        ("agents,words\n2,3\nwords,agents\n4,5\n", "line 3: agents must be a number"),
        ("2,3\n4,5\n", "must name the parameters"),
        ("", "must name the parameters"),
        ("agents\n", "then a row per point"),
    ],
)
def test_ambiguous_table_is_rejected(text, message):
    with pytest.raises(FastlexError, match=message):
        read_columns(text)
