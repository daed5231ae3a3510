"""Our own snapshot file, and atomic writing."""

import gzip
import json
import stat

import pytest

from rebalance.files.writing import write_atomically
from rebalance.model.errors import InputError, RebalanceError
from rebalance.model.snapshot import Origin
from rebalance.snapshot.capture import Capture
from rebalance.snapshot.kinds import KINDS
from rebalance.snapshot.reading import capture_files
from rebalance.snapshot.saving import save
from tests.inputs import read_files
from tests.snapshot.clusters import content_of, objects_of, varied, write_list


@pytest.fixture
def capture(tmp_path):
    """As if listed from a cluster."""
    usage = {"kind": "NodeMetrics", "metadata": {"name": "osprey-8"}, "usage": {"cpu": "1500000n"}}
    dump = write_list(tmp_path / "dump.json", [*objects_of(varied()), usage])
    builder = capture_files([dump], keep=True).builder
    for kind in KINDS:
        builder.mark_listed(kind)
    return Capture(builder, Origin("id", "prod", "https://127.0.0.1:1", "v1.34.3"), 1767225600.25)


@pytest.mark.parametrize("name", ["saved.json", "saved.json.gz"])
def test_a_saved_snapshot_reads_back_equal(capture, tmp_path, name):
    save(capture, tmp_path / name)
    snapshot = read_files([tmp_path / name])
    assert content_of(snapshot) == content_of(capture.snapshot())
    assert snapshot.node_usage == {"osprey-8": {"cpu": 2}}
    assert (snapshot.missing_kinds, snapshot.assumptions, snapshot.partial) == ((), (), "")


def test_the_file_is_versioned_and_has_no_env_command_or_applied_configuration(capture, tmp_path):
    save(capture, tmp_path / "saved.gz")
    text = gzip.decompress((tmp_path / "saved.gz").read_bytes()).decode()
    header = json.loads(text)
    assert (header["apiVersion"], header["kind"]) == ("rebalance/v1", "Snapshot")
    assert header["takenAt"] == "2026-01-01T00:00:00.250000Z"
    assert "poddisruptionbudgets.policy" in header["kinds"]
    assert "hunter2" in (tmp_path / "dump.json").read_text()
    assert "hunter2" not in text


def test_two_saved_snapshots_are_not_merged(capture, tmp_path):
    paths = [tmp_path / "before.json", tmp_path / "after.json"]
    for path in paths:
        save(capture, path)
    with pytest.raises(InputError, match=r"after\.json: it is a second saved snapshot"):
        read_files(paths)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def chunks():
        yield b"half"
        raise OSError(28, "No space left on device")

    (tmp_path / "plan").write_text("old")
    with pytest.raises(RebalanceError, match=r"cannot write .*plan: No space left"):
        write_atomically(tmp_path / "plan", chunks())
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("plan", "old")]


def test_a_rewritten_file_keeps_its_mode_and_its_link(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    write_atomically(tmp_path / "link", "new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_text() == "new"
    assert stat.S_IMODE((tmp_path / "real").stat().st_mode) == 0o600
