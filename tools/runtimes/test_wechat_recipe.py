"""The one recipe of docs/opencv.md that needs OpenCV's contrib modules."""

import os
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.export.recipes import follow_recipe
from tools.runtimes.preparing import portrait_with_code


@pytest.mark.parametrize("side", [60, 200], ids=["upscaled", "as it is"])
def test_the_reader_finds_and_reads_a_code(
    side: int, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    for file in Path(os.environ["CAFFE_ZOO"], "wechat_qrcode").iterdir():
        shutil.copy(file, tmp_path)
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("photo.jpg", picture := portrait_with_code(side))
    found = follow_recipe("WeChat's QR reader")
    assert found["texts"] == ("pycaffe-lite",)
    center = side / 2, len(picture) - side / 2
    assert np.mean(found["corners"][0], axis=0) == pytest.approx(center, abs=2)
