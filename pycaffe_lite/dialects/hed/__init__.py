"""HED and the first FCNs: s9xie/hed."""
