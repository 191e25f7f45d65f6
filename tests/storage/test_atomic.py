import subprocess
import sys

from credibly.storage.atomic import replacing

KILLED = """
import os, sys
from credibly.storage.atomic import replacing
with replacing(sys.argv[1]) as stream:
    os._exit(9)
"""


def test_a_save_removes_what_a_killed_one_left_and_spares_a_live_one(tmp_path):
    path = tmp_path / "m[1]"
    subprocess.run([sys.executable, "-c", KILLED, path], check=False)
    assert len(list(tmp_path.iterdir())) == 1
    with replacing(path) as first:
        with replacing(path) as second:
            second.write(b"second")
        first.write(b"first")
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("m[1]", b"first")]
