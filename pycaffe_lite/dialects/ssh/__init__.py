"""The SSH face detector: mahyarnajibi/SSH."""

from pycaffe_lite.dialects.frcnn import proposals
from pycaffe_lite.dialects.stand_ins import stands_in_for
from pycaffe_lite.schema import messages as pb


@stands_in_for("SSH.layers.proposal_layer", "ProposalLayer")
class ProposalLayer(proposals.ProposalLayer):
    """With the values of `default_config.yml`. In TEST it leaves the suppression to the script."""

    def configured(self, phase: int) -> dict[str, float]:
        if phase == pb.TRAIN:
            return {"pre_nms_topn": 1000, "post_nms_topn": 300, "nms_thresh": 0.3, "min_size": 4}
        return {"pre_nms_topn": 1000, "post_nms_topn": 1000, "nms_thresh": 1, "min_size": 0}
