import os

import pytest

from checkerd.base.errors import Refused
from checkerd.config.places import read_places
from checkerd.language.sources import read_value
from checkerd.language.variables import Variable, public_values


@pytest.mark.parametrize(
    ("data", "problem"), [(b"\xff", "not UTF-8"), (b"a" * (2 << 20), "limit of 1 MiB")], ids=["bytes", "size"]
)
def test_a_file_that_cannot_be_a_value_is_refused(tmp_path, data, problem):
    (tmp_path / "value").write_bytes(data)
    with pytest.raises(Refused, match=problem):
        read_value("v", Variable(from_file=str(tmp_path / "value")))


def test_an_environment_variable_that_is_not_text_is_refused(monkeypatch):
    monkeypatch.setenv("RAW", os.fsdecode(b"\xff"))
    with pytest.raises(Refused, match=r"\$RAW: it is not UTF-8"):
        read_value("v", Variable(from_env="RAW"))


def test_a_public_variable_with_a_source_need_not_be_given():
    assert public_values({"v": Variable(visibility="public", from_env="V")}, {}) == {}


def test_a_broken_config_still_gives_its_folders_unless_the_runtime_folder_is_in_doubt(tmp_path):
    path = tmp_path / "checkerd.yaml"
    path.write_text("runtime-dir: run\nvars: [\n")
    assert read_places(str(path)).runtime_dir == f"{tmp_path}/run"
    path.write_text("{runtime-dir: run, vars: [\n")
    with pytest.raises(Refused):
        read_places(str(path))
