"""What a pass over a net may ask a layer to be. No pass tests a layer's type."""

from enum import Flag, auto


class Role(Flag):
    NONE = 0
    SOURCE = auto()
    """It brings values into the net."""
    INPUT = auto()
    """A source whose tops a script writes."""
    TAKES_ARRAYS = auto()
    """A source that a script hands its data to, through `set_arrays`."""
    READS_FILES = auto()
    CONSTANT = auto()
    """A source that gives the same values on every pass."""
    SCORER = auto()
    """It judges or records results, so inference leaves it out."""
    LOSS = auto()
    """Its first top has loss weight 1 by default, and may be left unnamed."""
    USER_CODE = auto()
    """A user's class computes it, on the host."""
    IMPORTS_CODE = auto()
    """Setting it up imports a module that the definition names."""
    VIEW = auto()
    """Its tops show its bottom's memory, unless a layer overwrites them."""
    ROUTING = auto()
    """In TEST, every value of its tops is one of its bottoms' values."""
    IDENTITY = auto()
    """In TEST, its top equals its bottom."""
    LINEAR = auto()
    """It multiplies by its first blob, so it is of no use while that is all zeros."""
    MIXES_CHANNELS = auto()
    """Each of its `num_output` units is a weighted sum over the input's channels."""
    PER_CHANNEL = auto()
    """Each channel of its top depends on that channel of its bottom alone."""
    PROBABILITIES = auto()
    """It turns scores into the prediction that an export gives in their place."""
    SHOWS_ROUNDING = auto()
    """Its top changes much if rounding disturbs a zero or a tie."""
    PICKS_FEW = auto()
    """Its gradient reaches few of its bottom's elements."""
    POOLS_GLOBALLY = auto()
    AVERAGES_PADDING = auto()
    BATCH_STATISTICS = auto()
    """A sample's result depends on the rest of its batch."""
