"""Layers that move values about, or combine blobs."""

from math import prod

from tests.parity.building import any_axis, flag, one_layer, resized, shape
from tests.support import dense, inputs, layer

CHECK_GRADIENTS = True


def eltwise(r):
    names, x = "xuvw"[: r.randint(2, 4)], shape(r, r.randint(1, 4))
    operation = r.choice(["SUM", "PROD", "MAX"])
    coeff = [r.choice([1, -1, 0.3, 0]) for _ in names if operation != "PROD"]
    settings = f"operation: {operation} coeff: {r.choice([coeff, []])} stable_prod_grad: {flag(r)}"
    return one_layer("Eltwise", f"eltwise_param {{ {settings} }}", **dict.fromkeys(names, x))


def eltwise_ties():
    settings, names = "eltwise_param { operation: MAX }", "xuvw"
    shapes, values = dict.fromkeys(names, (4, 16)), dict.fromkeys(names, 2)
    return [one_layer("Eltwise", settings, values=values, **shapes) | {"kinked": True}]


def axis_setting(r, axis, x, old_name):
    return r.choice([f"axis: {axis}", f"{old_name}: {axis % len(x)}"])


def concat(r):
    x = shape(r, r.randint(1, 4))
    axis = any_axis(r, x)
    bottoms = {name: resized(x, axis, r.randint(1, 3)) for name in "xuv"[: r.randint(1, 3)]}
    settings = f"concat_param {{ {axis_setting(r, axis, x, 'concat_dim')} }}"
    return one_layer("Concat", settings, **bottoms)


def slices(r):
    x, tops = shape(r, r.randint(1, 4)), "yzw"[: r.randint(1, 3)]
    axis, length = any_axis(r, x), len(tops) * r.randint(1, 3)
    points = r.choice([[], sorted(r.sample(range(1, length), len(tops) - 1))])
    settings = f"slice_param {{ {axis_setting(r, axis, x, 'slice_dim')} slice_point: {points} }}"
    return one_layer("Slice", settings, " ".join(tops), x=resized(x, axis, length))


def flatten(r):
    x = shape(r, r.randint(1, 5))
    first, last = sorted((any_axis(r, x), any_axis(r, x)), key=lambda axis: axis % len(x))
    return one_layer("Flatten", f"flatten_param {{ axis: {first} end_axis: {last} }}", x=x)


def reshape(r):
    x = shape(r, r.randint(1, 4))
    start, stop = sorted(r.randint(0, len(x)) for _ in range(2))
    old = list(x[start:stop])
    dims = r.choice([[prod(old)], [1, *old], r.sample(old, len(old)), [*old, 1]])
    dims = [r.choice([n, 0]) if old[i : i + 1] == [n] else n for i, n in enumerate(dims)]
    if dims and r.random() < 0.5:
        dims[r.randrange(len(dims))] = -1
    settings = (
        f"reshape_param {{ shape {{ dim: {dims} }} axis: {r.choice([start, start - len(x) - 1])} "
        f"num_axes: {-1 if stop == len(x) else stop - start} }}"
    )
    return one_layer("Reshape", settings, x=x)


def tile(r):
    x = shape(r, r.randint(1, 4))
    settings = f"tile_param {{ axis: {any_axis(r, x)} tiles: {r.randint(1, 3)} }}"
    return one_layer("Tile", settings, x=x)


def crop(r):
    model = shape(r, r.randint(1, 5), high=3)
    axis = any_axis(r, model)
    offsets = [r.randint(0, 2) for _ in model[axis:]]
    offsets = r.choice([offsets, offsets[:1], []])
    x = [n + max(offsets, default=0) + r.randint(0, 1) for n in model]
    return one_layer("Crop", f"crop_param {{ axis: {axis} offset: {offsets} }}", x=x, model=model)


def silence(r):
    net = inputs(x=shape(r, 2), u=shape(r, 3)) + dense("x", "a", 2) + dense("x", "y", 2)
    return {"net": "force_backward: true " + net + layer("Silence", "a u", ""), "values": {}}


def selection(kind, picks, classes, **shapes):
    """Caffe aborts if these layers are forced backward, so parameters and a loss surround them."""
    net = inputs(**shapes, picks=picks)
    for name in shapes:
        net += layer("PReLU", name, f"{name}1", "propagate_down: true")
    net += layer(kind, "1 ".join([*shapes, "picks"]), "2 ".join([*shapes, ""]))
    for name in shapes:
        net += layer("TanH", f"{name}2", f"{name}3", "loss_weight: 1")
    return {"net": net, "values": {"picks": classes}}


def filters(r):
    shapes = {name: (8, *shape(r, r.randint(2, 4))[1:]) for name in "xu"[: r.randint(1, 2)]}
    return selection("Filter", (8, *(1,) * r.randint(0, 3)), r.randint(2, 3), **shapes)


def batch_reindex(r):
    x = shape(r, r.randint(2, 4))
    return selection("BatchReindex", (r.randint(1, 6),), x[0], x=x)


FAMILIES = [
    eltwise,
    eltwise_ties,
    concat,
    slices,
    flatten,
    reshape,
    tile,
    crop,
    silence,
    filters,
    batch_reindex,
]
