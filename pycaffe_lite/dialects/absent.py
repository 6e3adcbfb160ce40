"""Layer types that published nets use and this package lacks, with the repository that has each."""

from pathlib import Path

from pycaffe_lite.schema.text import ABSENT_TYPES

for _line in Path(__file__).with_name("absent_types.tsv").read_text("utf-8").splitlines():
    _repository, *_types = _line.split()
    ABSENT_TYPES.update(dict.fromkeys(_types, _repository))
