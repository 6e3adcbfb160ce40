"""The readers to fuzz. Each target writes sound files, and returns a trial that damages one."""

import gzip
import shutil
import warnings
from pathlib import Path

import h5py
import numpy as np
from google.protobuf import text_format

import pycaffe_lite as caffe
from pycaffe_lite.data import mnist
from pycaffe_lite.data.database import DatabaseReader, write_database
from pycaffe_lite.data.datum import decode_alike, decode_record, encode_file_record, encode_record
from pycaffe_lite.data.images import decode_image, encode_image
from pycaffe_lite.data.imageset import convert_imageset
from pycaffe_lite.data.mean import write_mean
from pycaffe_lite.schema import binary, text
from pycaffe_lite.schema import messages as pb
from tests.data import image_files, samples
from tests.forks.cases import CASES
from tests.parity.families import FAMILIES
from tests.safety.mutation import mutate_bytes, mutate_message, mutate_text
from tests.safety.runs import BODY, SOURCES
from tests.schema.test_upgrades import NETS
from tests.support import data, dense, inputs, layer, make_net, make_solver, write, write_digits

TARGETS = {}
SMALL = inputs(x=(1, 3)) + dense("x", "a", 2) + dense("a", "b/c", 2)
SOLVER = 'base_lr: 0.01 lr_policy: "multistep" gamma: 0.5 stepvalue: 1 momentum: 0.9 '
IMAGE = np.arange(60, dtype=np.uint8).reshape(3, 4, 5)


def target(make):
    TARGETS[make.__name__] = make
    return make


def put(path, content):
    Path(path).unlink(missing_ok=True)  # Some file systems wait for the disk on an overwrite.
    Path(path).write_bytes(content)
    return path


def damaged(random, message):
    if random.random() < 0.3:
        return mutate_bytes(random, message.SerializeToString())
    return mutate_message(random, message).SerializePartialToString()


def as_text(message):
    return text_format.MessageToString(message).encode()


def old_nets():
    return [text_format.Parse(net, pb.NetParameter()) for net in NETS.values()]


@target
def weights():
    (net := make_net(SMALL)).save("w")
    today = binary.read_binary_net("w")
    old = pb.NetParameter(layers=[{"name": x.name, "blobs": x.blobs} for x in today.layer])
    return lambda random: net.copy_from(put("w", damaged(random, random.choice([today, old]))))


@target
def hdf5_weights():
    (net := make_net(SMALL)).save_hdf5("ours")
    with h5py.File("plain", "w") as file:  # As Caffe writes it, with no checksums.
        file["data/a/0"], file["data/a/1"] = (blob.data for blob in net.params["a"])
    files = [Path(name).read_bytes() for name in ("ours", "plain")]
    return lambda random: net.copy_from(put("w", mutate_bytes(random, random.choice(files))))


@target
def states():
    samples.write_image_list()
    with h5py.File(write("rows.txt", "rows.h5").with_suffix(".h5"), "w") as file:
        file["rows"] = IMAGE
    net = samples.image_data("shuffle: true", "crop_size: 4") + inputs(cont=(3, 3))
    net += layer("HDF5Data", "", "rows", 'hdf5_data_param { source: "rows.txt" batch_size: 2 }')
    net += layer("LSTM", "data cont", "h", "recurrent_param { num_output: 2 }")
    net += dense("h", "y", 7) + layer("SoftmaxWithLoss", "y label", "loss")
    (solver := make_solver(net, SOLVER + "freeze_zeros: true random_seed: 1")).step(2)
    state = binary.read_message(solver.snapshot()[1], pb.SolverState(), "state")

    def trial(random):
        solver.restore(put("state", damaged(random, state)))
        solver.step(1)

    return trial


@target
def hdf5_states():
    solver = make_solver(SMALL, SOLVER + "snapshot_format: HDF5")
    with h5py.File("plain", "w") as file:
        weights, ours = solver.snapshot()
        file["iter"], file["current_step"], file["learned_net"] = [1], [0], np.bytes_(weights)
        for number, blob in enumerate(solver.net.parameters):
            file[f"history/{number}"] = blob.blob.data
    files = [Path(name).read_bytes() for name in (ours, "plain")]
    return lambda random: solver.restore(put("s", mutate_bytes(random, random.choice(files))))


@target
def datums():
    values = [encode_record(IMAGE, 1), encode_record(IMAGE / 2, 1)]
    values += [encode_file_record(encode_image(IMAGE, kind), 1) for kind in ("png", "jpg", "bmp")]

    def trial(random):
        sound = random.choice(values)
        records = [(b"\xff", damaged(random, pb.Datum.FromString(sound))), (b"", sound)]
        decode_alike(records[:: random.choice([1, -1])])
        decode_record(records[0], Path("db"), random.choice([None, True, False]))

    return trial


@target
def images():
    sound = list(image_files.files().values())

    def trial(random):
        with warnings.catch_warnings(action="ignore"):  # Pillow's, about damaged tags.
            decode_image(
                mutate_bytes(random, random.choice(sound)), random.choice([None, True, False])
            )

    return trial


@target
def databases():
    for kind in ("lmdb", "leveldb"):
        sizes = [5000 if i % 50 == 0 else 200 for i in range(200)]
        write_database(kind, [(b"%08d" % i, bytes(n)) for i, n in enumerate(sizes)], kind)

    def trial(random):
        shutil.rmtree("db", ignore_errors=True)
        shutil.copytree(kind := random.choice(["lmdb", "lmdb", "leveldb"]), "db")
        file = random.choice([f for f in sorted(Path("db").iterdir()) if "lock" not in f.name])
        at = random.randrange(0, len(content := file.read_bytes()) + 1, 4096)
        put(file, content[:at] + mutate_bytes(random, content[at:]))
        reader = DatabaseReader("db", kind)
        for _ in range(10):
            reader.read(30)

    return trial


@target
def idx():
    images = bytes([0, 0, 8, 3, 0, 0, 0, 3, 0, 0, 0, 4, 0, 0, 0, 5]) + IMAGE.tobytes()
    labels = bytes([0, 0, 8, 1, 0, 0, 0, 3, 1, 2, 3])

    def trial(random):
        files, index = [images, labels], random.randrange(2)
        steps = [lambda x: gzip.compress(x, mtime=0), lambda x: mutate_bytes(random, x)]
        for step in random.choice([steps, steps[::-1], steps[1:]]):
            files[index] = step(files[index])
        mnist.read_pair(put("images", files[0]), put("labels", files[1]))

    return trial


def source_trial(path, net, mutate=mutate_text):
    sound = Path(path).read_bytes()

    def trial(random):
        put(path, mutate(random, sound))
        built = caffe.Net("source.prototxt", caffe.TRAIN)
        for _ in range(3):
            built.forward()

    write("source.prototxt", net)
    return trial


@target
def image_lists():
    samples.write_image_list()
    read = source_trial("list.txt", samples.image_data("shuffle: true"))

    def trial(random):
        read(random)
        shutil.rmtree("db", ignore_errors=True)
        convert_imageset("images", "list.txt", "db", encoding=random.choice([None, ""]))

    return trial


@target
def window_files():
    samples.write_windows()
    return source_trial("windows.txt", samples.window_data("context_pad: 1"))


@target
def hdf5_data():
    samples.write_tables()
    return source_trial("0.h5", samples.hdf5_data("shuffle: true"), mutate_bytes)


@target
def means():
    write_digits(shape=IMAGE.shape)
    write_mean("mean", IMAGE)
    net = data(transform='mean_file: "mean" crop_size: 3')
    return source_trial("mean", net, lambda random, x: damaged(random, pb.BlobProto.FromString(x)))


@target
def text_upgrades():
    nets = old_nets()

    def trial(random):
        net = random.choice(nets)
        start = random.randrange(len(net.layers) + 1)
        part = pb.copy_of(net)
        del part.layers[start + 3 :], part.layers[:start]
        if random.random() < 0.5:
            content = mutate_text(random, as_text(part))
        else:
            content = as_text(mutate_message(random, part))
        text_format.MessageToString(text.read_net(put("net", content)))

    return trial


@target
def binary_upgrades():
    nets = old_nets()

    def trial(random):
        net = binary.read_binary_net(put("net", damaged(random, random.choice(nets))))
        net.SerializeToString()

    return trial


@target
def solvers():
    write("net.prototxt", SMALL + layer("Reduction", "b/c", "loss", "loss_weight: 1"))
    settings = f'{SOLVER} net: "net.prototxt" max_iter: 3 test_iter: 1 test_interval: 2 display: 1 '
    policies = ["fixed", "step", "exp", "inv", "multistep", "poly", "sigmoid"]
    sound = text_format.Parse(settings + "stepsize: 1 power: 1", pb.SolverParameter())

    def trial(random):
        sound.lr_policy, sound.solver_type = random.choice(policies), random.choice([0, 1, 4, 5])
        content = as_text(spec := mutate_message(random, sound))
        solver = caffe.get_solver(put("solver", content))
        if max([spec.iter_size, *spec.test_iter]) < 100 and not spec.snapshot_prefix:
            solver.step(3)

    return trial


@target
def nets():
    texts = [case["net"] for family in FAMILIES for case in family.cases(3)[:3]]
    for case in CASES:
        texts.append(as_text(case.net().spec))
    specs = [text_format.Parse(net, pb.NetParameter()) for net in texts]
    write_digits()

    def trial(random):
        spec = mutate_message(random, random.choice(specs))
        net = caffe.Net(put("net", as_text(spec)), random.choice([caffe.TRAIN, caffe.TEST]))
        if sum(blob.count for blob in net.blobs.values()) < 10**6:
            net.forward()
            net.backward()

    return trial


@target
def checks():
    sound = as_text(text_format.Parse(SOURCES["dummy"] + BODY, pb.NetParameter()))

    def trial(random):
        if problems := caffe.check(put("net", mutate_text(random, sound))).problems:
            raise caffe.CaffeError(problems[0])

    return trial
