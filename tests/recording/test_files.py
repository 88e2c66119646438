"""The file format, and what is made from it."""

import base64
import csv
import errno
import io
import json
import re

import msgspec
import numpy as np
import pytest
from mcap.reader import make_reader

from servocell import Recording
from servocell.contract.wire import Incident
from servocell.recording import plot
from servocell.recording.content import News
from servocell.recording.tables import SINKS
from servocell.recording.writer import McapWriter
from tests.recording.samples import FORMAT_1, MS, block, head, mark, written

MARKUP = '</script><img src=x onerror="alert(1)">{{plotly}}'


def topic(path, name):
    with path.open("rb") as file:
        messages = make_reader(file, validate_crcs=True).iter_messages(name)
        return [(message.log_time, json.loads(message.data)) for _, _, message in messages]


def incident(cycle, what="it broke", name="following_error"):
    return Incident(name, True, cycle * MS, "J1", 1, what, "mend it")


def test_a_file_of_the_first_format_still_opens():
    recording = Recording(FORMAT_1)
    subject = recording.explain().incident
    assert (subject.name, subject.axis, subject.bound) == ("collision_watchdog", "J1", 900)
    assert recording.signals(subject.time_ns, subject.time_ns).torque.tolist() == [[1.649, 0]]
    assert [event.mark.label for event in recording.events if event.mark] == ["approach"]
    assert recording.head.configuration["cycle_ns"] == MS


def test_a_newer_format_and_a_foreign_file_are_refused_by_name(tmp_path):
    with (tmp_path / "new.mcap").open("xb", 0) as file:
        McapWriter(file, msgspec.structs.replace(head(), format=2))
    with pytest.raises(ValueError, match="format 2; it needs a newer servocell"):
        Recording(file.name)
    for content in b"", b"time,J1\n0,1\n", b"\x89MCAP0\r\n" + b"\xff" * 99:
        (tmp_path / "other").write_bytes(content)
        with pytest.raises(ValueError, match=r"is not an \.mcap file from"):
            Recording(tmp_path / "other")


def test_the_mcap_library_reads_each_cycle_in_units_and_dated(tmp_path):
    path = written(tmp_path / "a.mcap", block(1, 5), block(6, 5, [mark(7, "here")])).path
    cycles = topic(path, "/cycles")
    assert [cycle["position"] for _, cycle in cycles] == [[n / 1000, 0] for n in range(1, 11)]
    assert cycles[0][0] == 1_800_000_000 * 10**9 + MS and cycles[0][1]["torque"] == [None] * 2
    assert topic(path, "/events")[0][1]["mark"]["label"] == "here"
    assert topic(path, "/log")[0][1]["message"] == "here"


def test_a_file_is_valid_mcap_after_every_block(tmp_path):
    with (path := tmp_path / "a.mcap").open("xb", 0) as file:
        writer = McapWriter(file, head())
        for count in 10, 20, 30:
            writer.write(block(count - 9, 10))
            assert len(topic(path, "/cycles")) == Recording(path).cycles == count
            assert "cut short" in str(Recording(path).explain())
        writer.finish()
    assert Recording(path).complete


def test_a_file_cut_anywhere_gives_the_blocks_before_the_cut(tmp_path):
    whole = written(tmp_path / "a.mcap", block(1, 9), block(10, 9), block(19, 9)).path.read_bytes()
    counts = []
    for size in range(0, len(whole), 23):
        (cut := tmp_path / "cut.mcap").write_bytes(whole[:size])
        try:
            recording = Recording(cut)
        except ValueError as error:
            assert re.search("is not an|before it held a cycle", str(error)) and not counts
        else:
            assert not recording.complete
            counts.append(len(recording.signals()))
    assert counts == sorted(counts) and set(counts) == {9, 18, 27}


def test_damaged_cycles_are_never_shown(tmp_path):
    recording = written(tmp_path / "a.mcap", block(1, 900), block(901, 900))
    data, stored = bytearray(recording.path.read_bytes()), recording._stored[1]
    data[stored.offset + stored.size // 2] ^= 1
    recording.path.write_bytes(data)
    assert len(recording.signals(end_ns=900 * MS)) == 900
    with pytest.raises(ValueError, match=r"from 0\.9 s on are damaged"):
        recording.signals()


@pytest.mark.parametrize("suffix", SINKS)
def test_a_full_disk_leaves_the_file_as_it_was(tmp_path, suffix):
    class Small(io.FileIO):
        room = 10**6

        def write(self, data):
            if self.tell() >= self.room:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data[: self.room - self.tell()])

    with Small(path := tmp_path / "a", "x") as file:
        sink = SINKS[suffix](file, head())
        sink.write(block(1, 10))
        before = path.read_bytes()
        file.room = len(before) + 100
        with pytest.raises(OSError, match="No space"):
            sink.write(block(11, 100))
    assert path.read_bytes() == before


def test_tables_have_a_row_for_each_cycle_with_its_notes(tmp_path):
    blocks = block(1, 5, [mark(8, 'é, "x"')]), block(6, 5, incidents=[incident(9)])
    recording = written(tmp_path / "a.mcap", *blocks)
    assert recording.export(tmp_path / "a.CSV", 2 * MS) == 9
    recording.export(tmp_path / "a.jsonl", 2 * MS)
    rows = list(csv.DictReader((tmp_path / "a.CSV").read_text("utf-8-sig").splitlines()))
    lines = list(map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines()))
    assert rows == [{k: "" if v is None else str(v) for k, v in line.items()} for line in lines]
    assert [line["J1.position_rad"] for line in lines] == [n / 1000 for n in range(2, 11)]
    assert (lines[1]["time_s"], lines[1]["door.input"]) == (0.001, 1)
    assert [row["note"] for row in rows[6:]] == ['mark: é, "x"', "it broke [following_error]", ""]
    with pytest.raises(FileExistsError):
        recording.export(tmp_path / "a.jsonl")


@pytest.mark.parametrize("separator", ",;\t")
def test_no_cell_of_a_csv_is_a_formula(tmp_path, separator):
    events = [mark(1, 'x;=1+1\t@SUM(A1)\n-2;"+3')]
    recording = written(tmp_path / "a.mcap", block(1, 2, events, [incident(2, "=4")]), name="=A1")
    recording.export(tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(newline="", encoding="utf-8-sig") as file:
        cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
    assert not [cell for cell in cells if re.match(r'[\s"]*([=+@]|-2)', cell)]


def page_data(path):
    return json.loads(re.search('type="application/json">(.*?)</script>', path.read_text())[1])


def test_a_plot_keeps_peaks_gaps_and_every_cycle_near_the_incident(tmp_path, monkeypatch):
    monkeypatch.setattr(plot, "POINTS", 100)
    blocks = [block(first, 1000) for first in (1, 1001, 2001, 5001)]
    blocks[0].records["ax"]["position"][123, 0] = 9999
    blocks[2].incidents.append(incident(2500))
    written(tmp_path / "a.mcap", *blocks).plot(tmp_path / "a.html")
    packed = page_data(tmp_path / "a.html")["curves"]["position"][0]
    times, values = (np.frombuffer(base64.b64decode(part), "<f4") for part in packed)
    assert len(times) < 1200 and (np.diff(times) >= 0).all()
    assert np.nanmax(values) == pytest.approx(9.999)
    assert times[np.nanargmax(values)] == pytest.approx(-2.376)
    assert np.isnan(values).sum() == 1 and (abs(times) < 0.4995).sum() == 999


def test_text_in_a_plot_stays_text(tmp_path):
    blocks = block(1, 9, [mark(3, MARKUP)], [incident(5, MARKUP)])
    written(tmp_path / "<img>.mcap", blocks, name=MARKUP).plot(tmp_path / "a.html")
    text = (tmp_path / "a.html").read_text()
    assert "<img src=x" not in text and "<img>" not in text and text.count("</script>") == 3
    assert page_data(tmp_path / "a.html")["notes"][0][2] == MARKUP


def test_a_label_cannot_forge_a_line_of_the_account(tmp_path):
    account = written(tmp_path / "a.mcap", block(1, 9, [mark(3, "a\nFault\x1b[2J")])).explain()
    assert account.headline.startswith("Nothing tripped") and r"a\nFault\x1b[2J" in str(account)


def test_a_fault_without_evidence_is_not_called_nothing(tmp_path):
    faulted = block(1, 9)
    faulted.records["execution_fault_reasons"][4:] = 1 << 5
    assert "following_error is latched" in written(tmp_path / "a.mcap", faulted).explain().headline


def test_only_new_incidents_and_standing_faults_are_news():
    news, records = News(10 * MS), block(10, 1).records
    records["execution_fault_reasons"] = 1 << 5
    old = [incident(1), incident(2, name="target_lead"), incident(3)]
    assert news.block(records, [], [*old, incident(11)]).incidents == [incident(3), incident(11)]
    assert not news.block(records, [], [*old, incident(11)]).incidents
    assert news.block(records, [], [incident(11, "more")]).incidents == [incident(11, "more")]
