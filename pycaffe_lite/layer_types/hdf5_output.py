"""The layer that takes data out of a net."""

from pathlib import Path

from pycaffe_lite.core import Blobs, Layer, NetError, Role, register
from pycaffe_lite.core.ranks import feeding
from pycaffe_lite.data.hdf5_output import GrowingFile
from pycaffe_lite.schema import messages as pb


@register("HDF5Output")
class Hdf5Output(Layer):
    """Adds each batch of its bottoms to the datasets "data" and "label", with four axes or more.

    Rank 0 writes every rank's batch, in the order of the ranks.
    """

    num_bottoms, num_tops = 2, 0
    roles, needs_host = Role.SCORER, True
    differentiable_bottoms = ()

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.file_name: str = self.spec.hdf5_output_param.file_name
        if not self.file_name:
            raise NetError("hdf5_output_param needs a file_name")
        self.path = Path(self.file_name).absolute()
        self.file, self.ranks = GrowingFile(self.path), feeding()

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.shapes = [blob.shape + (1,) * (4 - len(blob.shape)) for blob in bottom]
        if self.shapes[0][0] != self.shapes[1][0]:
            raise NetError(f"data of shape {bottom[0].shape} has labels of {bottom[1].shape}")

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        batch = [
            blob.values.read_on_host().reshape(shape)
            for blob, shape in zip(bottom, self.shapes, strict=True)
        ]
        for data, label in self.ranks.gather(batch):
            if data.size and label.size:
                self.file.append({"data": data, "label": label})

    def save_progress(self) -> pb.LayerProgress:
        return pb.LayerProgress(source=self.file_name, position=self.file.rows)

    def restore_progress(self, progress: pb.LayerProgress) -> None:
        same_file = progress.source == self.file_name and self.path.exists()
        self.file = GrowingFile(self.path, progress.position if same_file else 0)
