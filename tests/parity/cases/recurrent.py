"""Recurrent layers. Of a case's two passes, the second starts from the first one's state."""

from tests.parity.building import one_layer
from tests.support import XAVIER, dense, inputs, layer

STATES = {"RNN": ["h"], "LSTM": ["h", "c"]}


def sequence_inputs(r):
    steps, streams = r.randint(1, 4), r.randint(1, 3)
    features = [r.randint(1, 3) for _ in range(r.randint(1, 2))]
    shapes = {"x": (steps, streams, *features), "cont": (steps, streams)}
    if r.random() < 0.5:
        shapes["static"] = (streams, *(r.randint(1, 3) for _ in range(r.randint(1, 2))))
    return shapes


def recurrent(r, kind, exposed):
    shapes, size = sequence_inputs(r), r.randint(2, 5)
    states = STATES[kind] * exposed
    shapes |= {f"{name}_start": (1, shapes["x"][1], size) for name in states}
    tops = " ".join(["y", *(f"{name}_end" for name in states)])
    settings = f"recurrent_param {{ num_output: {size} expose_hidden: {exposed} }}"
    return one_layer(kind, settings, tops, values={"cont": 2}, **shapes)


def rnn(r):
    return recurrent(r, "RNN", r.random() < 0.4)


def lstm(r):
    return recurrent(r, "LSTM", r.random() < 0.4)


def lstm_unit(r):
    streams, size = r.randint(1, 4), r.randint(1, 4)
    shapes = {"before": (1, streams, size), "z": (1, streams, 4 * size), "cont": (1, streams)}
    return one_layer("LSTMUnit", "", "c h", values={"cont": 2}, **shapes)


def starting_weights(r):
    """The layer after them shows where they have left the random stream."""
    shapes = sequence_inputs(r)
    fillers = r.choice([XAVIER, 'weight_filler { type: "uniform" min: -0.08 max: 0.08 }'])
    settings = f"num_output: {r.randint(1, 4)} {fillers}"
    net = (
        inputs(**shapes)
        + layer(r.choice(list(STATES)), " ".join(shapes), "h", f"recurrent_param {{ {settings} }}")
        + layer("Embed", "cont", "e", f"embed_param {{ input_dim: 2 {settings} }}")
        + dense("h", "y", 2)
    )
    return {"net": net, "solver": 'lr_policy: "fixed" random_seed: 5', "steps": 0, "exact": True}


FAMILIES = [rnn, lstm, lstm_unit, starting_weights]
