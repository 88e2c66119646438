from pathlib import Path

from servocell.recording.folder import Folder, name_for


def save(folder, second, reason="brake_hold", size=10):
    with folder.draft(name := name_for(second * 10**9, reason)) as file:
        file.write(bytes(size))
        folder.publish(file, name)


def seconds(folder):
    return [int(one.name[15:17]) for one in folder.listing()]


def test_the_oldest_make_room_by_count_and_by_size_and_other_files_stay(tmp_path):
    folder = Folder(tmp_path, 3, 100)
    (tmp_path / "mine.mcap").write_bytes(bytes(1000))
    for second in range(5):
        save(folder, second)
    assert seconds(folder) == [2, 3, 4]
    save(folder, 1, size=85)  # The host's clock was set back.
    assert seconds(folder) == [1, 4] and len(list(tmp_path.iterdir())) == 3


def test_a_run_of_marks_does_not_push_the_faults_out(tmp_path):
    folder = Folder(tmp_path, 6, 1000)
    for second in range(20):
        save(folder, second, "mark" if second > 1 else "brake_hold")
    assert seconds(folder) == [0, 1, 16, 17, 18, 19]


def test_a_killed_writers_draft_is_rescued_and_a_living_ones_is_left(tmp_path):
    folder = Folder(tmp_path, 3, 100)
    with folder.draft(name_for(0, "mark")) as living:
        living.write(b"1")
        (tmp_path / f".{name_for(10**9, 'mark')}.partial").write_bytes(b"2")
        folder.rescue()
        assert seconds(folder) == [1] and Path(living.name).exists()
