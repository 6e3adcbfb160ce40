"""Layers that normalize each sample by its own values."""

from tests.parity.building import flag, one_layer, shape

CHECK_GRADIENTS = True


def lrn(r):
    settings = (
        f"lrn_param {{ local_size: {r.choice([1, 3, 5, 9])} alpha: {r.choice([1e-4, 1, 3])} "
        f"beta: {r.choice([0.75, 0.5, 2])} k: {r.choice([1, 2])} "
        f"norm_region: {r.choice(['ACROSS_CHANNELS', 'WITHIN_CHANNEL'])} }}"
    )
    return one_layer("LRN", settings, x=shape(r, 4, high=6))


def mvn(r):
    """Caffe's gradient holds only while eps is tiny."""
    eps = r.choice([1e-9, 1e-9, 0.1])
    settings = (
        f"mvn_param {{ normalize_variance: {flag(r)} across_channels: {flag(r)} eps: {eps} }}"
    )
    return one_layer("MVN", settings, x=shape(r, r.randint(3, 4), low=4), backward=eps < 0.1)


FAMILIES = [lrn, mvn]
