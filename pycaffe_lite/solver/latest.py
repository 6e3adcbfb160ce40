"""Finding the state that a run should be taken up from."""

import re
from pathlib import Path

from pycaffe_lite.files import reporting


def saved_states(prefix: str) -> list[Path]:
    """Those under a snapshot prefix, by iteration. Times would not survive a copy of the folder."""
    folder, name = Path(prefix).parent, re.escape(Path(prefix).name)
    pattern = re.compile(rf"{name}(?:_spare_[0-9]+)?_iter_([0-9]+)\.solverstate(?:\.h5)?")
    with reporting("look for snapshots in", folder):
        found = [
            (int(named[1]), file.stat().st_mtime_ns, file)
            for file in (folder.iterdir() if folder.exists() else ())
            if (named := pattern.fullmatch(file.name))
        ]
    return [file for *_, file in sorted(found)]
