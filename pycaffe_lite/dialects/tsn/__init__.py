"""Temporal Segment Networks: yjxiong/caffe. Its BN is PSPNet's, with blobs of shape (1, C)."""

import re

from pycaffe_lite.schema.spelling import RESPELLINGS

_DEVICE_IDS = re.compile(r""""(?:[^"\\]|\\.)*"|\b(device_id)(\s*:\s*\[)?""")


def rename_device_lists(text: str) -> str:
    """Here `device_id` is a list. In Caffe it is one number, so a list gets a field of its own."""
    if "device_id" not in text:
        return text
    given = [found for found in _DEVICE_IDS.finditer(text) if found[1]]
    if len(given) < 2 and not any(found[2] for found in given):
        return text
    return _DEVICE_IDS.sub(lambda x: "rank_" * bool(x[1]) + x[0], text)


RESPELLINGS.append(rename_device_lists)
