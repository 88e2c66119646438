import math

import pytest

from servocell.cli import spreadsheet
from servocell.cli.spreadsheet import SheetError, read_sheet

AXES = {"J1": "rad", "J2": "rad", "lift": "m"}
CLEAN = "time,J1,J2\n0,0.25,-1\n0.5,0.5,-0.75\n1.25,1,0\n"


def read(text, **options):
    return read_sheet(text if isinstance(text, bytes) else text.encode(), AXES, **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "# " + CLEAN.replace(",", " "),
        CLEAN.replace(",", ";"),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("-", "−"),
        CLEAN.replace("\n", ",,\n"),
        "Pick, version 2,\n,,\n" + CLEAN.replace("\n0.5", "\n\n,,\n# lift\n0.5") + ",,\n",
        ("Bahn für Zelle 2\n" + CLEAN).encode("cp1252"),
        'time,J1,J2\n0,"0,25",-1\n"0,5","0,5","-0,75"\n"1,25",1,0\n',
        ",time,J1,J2\n4,0,0.25,-1\n5,0.5,0.5,-0.75\n9,1.25,1,0\n",
        "Unnamed: 0,T,j2,j1,Note\n0,0,-1,0.25,go\n1,0.5,-0.75,0.5,\n2,1.25,0,1,stop\n",
        "Time [ms],J1 (rad),J2_rad\n1000,0.25,-1\n1500,0.5,-0.75\n2250,1,0\n",
        "t (ms);J1;J2\nms;-;-\n0;0,25;-1\n500;0,5;-0,75\n1\xa0250;1;0\n",
        "time,J1,J2\nms,rad,rad\n0,0.25,-1\n500,0.5,-0.75\n1250,1,0\n",
        "t_ns,J1,J2\n1700000000000000001,0.25,-1\n1700000000500000001,0.5,-0.75\n"
        "1700000001250000001,1,0\n",
        "time,J1,J2\n0 days 00:00:00,0.25,-1\n0 days 00:00:00.500000,0.5,-0.75\n"
        "0 days 00:00:01.250000,1,0\n",
        "time,J1,J2\n59:59.0,0.25,-1\n59:59.5,0.5,-0.75\n1:00:00.25,1,0\n",
        "time,J1,J2\n2025-01-31 23:59:59,0.25,-1\n2025-01-31 23:59:59.500,0.5,-0.75\n"
        "2025-02-01 00:00:00.250,1,0\n",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(text):
    sheet = read(text)
    assert sheet.time_s.tolist() == [0, 0.5, 1.25]
    positions = {name: column.tolist() for name, column in sheet.positions.items()}
    assert positions == {"J1": [0.25, 0.5, 1], "J2": [-1, -0.75, 0]}


def test_units_in_the_headings_are_converted():
    sheet = read("time,J1 (°),J2 in degrees,Lift/mm\n0,0,0,0\n1,90,-180,250\n")
    last = [column[-1] for column in sheet.positions.values()]
    assert last == pytest.approx([math.pi / 2, -math.pi, 0.25])


def test_rows_know_their_lines():
    assert read("Title\n\ntime,J1\n0,0\n\n1,1\n").lines == [4, 6]


def test_a_column_can_be_left_out():
    assert list(read("time,J1,Force\n0,0,3\n1,1,4\n", ignore=["force"]).positions) == ["J1"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header row was found"),
        ("0,1,2\n1,2,3\n", "as in: time,J1,J2,lift"),
        (",J1,J2\n0,1,2\n1,2,3\n", "line 1: ',J1,J2' names no time column"),
        ("time,q1\n0,1\n1,2\n", "names none of the axes"),
        ("time,J1 (rev)\n0,1\n1,2\n", "none of the axes in rad or deg"),
        ("time,J1 (°)\n0,1\n1,2\n".encode("cp1252"), "save it as 'CSV UTF-8'"),
        ("time,J1,J2 (°)\n0,1,1\n1,2,2\n".encode("cp1252"), "save it as 'CSV UTF-8'"),
        ("time,J1\n0,1\n", "at least 2 rows"),
        (CLEAN.encode("utf-16"), "save it as 'CSV UTF-8'"),
        ("time,J1,J22\n0,0,0\n1,1,1\n", "line 1: 'J22' is not .* --ignore 'J22'"),
        ("time,J1,J2 (rpm)\n0,0,0\n1,1,1\n", r"'J2 \(rpm\)' is not"),
        ("time,J1,J2 (deg/s)\n0,0,0\n1,1,1\n", r"'J2 \(deg/s\)' is not"),
        ("time,J1,J2 (mm)\n0,0,0\n1,1,1\n", r"'J2 \(mm\)' is not"),
        ("time,J1,\n0,0,0\n1,1,1\n", "column 3 has numbers but no heading"),
        ("time,J1,j1\n0,0,0\n1,1,1\n", "'J1' and 'j1' both give J1"),
        ("time,J1 (deg),J2\n0,0,0\n1,1,1\n", r"'J2' has no unit.* 'J2 \(deg\)' or 'J2 \(rad\)'"),
        ("Angles in degrees\ntime,J1\n0,0\n1,1\n", "line 2: 'J1' has no unit"),
        ("time,J1\n# units: s, deg\n0,0\n1,1\n", "line 1: 'J1' has no unit"),
        ("time,J1\n0,0\n1,1\n# all in degrees\n", "line 1: 'J1' has no unit"),
        ("time,J1,unit\n0,0,deg\n1,1,deg\n", "line 1: 'J1' has no unit"),
        ("time,J1,Joint 2\n0,0,0°\n1,1,-2.5°\n", "line 1: 'Joint 2' is not"),
        ("Times in ms\ntime,J1\n0,0\n100,1\n", "line 2: 'time' has no unit"),
        ("time,J1\n0,0\n0,5,1,5\n", "line 3 has 4 cells"),
        ("time;J1\n0;0.5\n1;0,7\n", "line 3: '0,7' has a comma, while '0.5' on line 2"),
        ("time (ms)\tJ1\n0\t0\n1,500\t1\n", "line 3: '1,500' could be a decimal or 1500"),
        ("time (ms);J1\n0;0\n1.500;1\n", "line 3: '1.500' could be a decimal or 1500"),
        ("time,J1,note\n0,?,s\n1,1,\n2,2,\n", "line 2: 'J1' is"),
        ("time,J1\n0,0\n1,\n", "line 3: 'J1' is empty"),
        ("time,J1\n0,0\n1\n", "line 3: 'J1' is empty"),
        ("time,J1\n0,0\n1,nan\n", "line 3: 'J1' is 'nan'"),
        ("time,J1\n0,0\n1,1_0\n", "line 3: 'J1' is '1_0'"),
        ("time,J1\n0,0\n#N/A,1\n", "line 3: 'time' is '#N/A'"),
        ("time,J1\n0,0\ninf,1\n", "line 3: 'time' is 'inf'"),
        ("time,J1\n01:30,0\n01:40,1\n", "line 2: 'time' is '01:30'"),
        ("time,J1\n0,0\n1,1\n1,2\n", "line 4: time '1' is not later than '1' on line 3"),
        ("time,J1\n0,0\n2000000000,1\n", "line 3: .* State the unit"),
        ('time,J1,note\n0,0,\n1,1,"open\n2,2,\n', "line 3: .* quotation marks"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_refused_by_line_and_value(text, message):
    with pytest.raises(SheetError, match=message):
        read(text)


def test_too_many_rows_are_refused(monkeypatch):
    monkeypatch.setattr(spreadsheet, "MAX_TRAJECTORY_POINTS", 2)
    with pytest.raises(SheetError, match="more than 2 rows"):
        read(CLEAN)


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("label", ["Total", "Grand total:", "AVERAGE"])
def test_a_row_of_totals_is_no_place_to_move_to(label, timed):
    text = "name,time,J1\nabove,1,0.25\ntotal lift,2,0.5\n"
    assert read(text, timed=timed).positions["J1"].tolist() == [0.25, 0.5]
    with pytest.raises(SheetError, match=f"line 4: a row called '{label}'"):
        read(f"{text}{label},3,0.75\n", timed=timed)
