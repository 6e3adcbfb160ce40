"""PVANet's Proposal. Its lowering serves the other forks' layers of that name."""

from pycaffe_lite.export.regions import lowers_proposals

lowers_proposals("Proposal")
