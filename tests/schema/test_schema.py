import pickle
from pathlib import Path

import pytest
from google.protobuf import descriptor_pb2
from grpc_tools import protoc

from pycaffe_lite.errors import FileError
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.text import read_net, read_solver
from tests.support import ROOT, write

CLEAN = 'name: "n"\n# comment\nlayer {\n  name: "a"\n  type: "ReLU"\n}\n'
DIALECTS = ROOT / "pycaffe_lite/dialects"
SOURCES = {
    ROOT / "pycaffe_lite/schema/caffe.binpb": ["caffe.proto", "weights.proto"],
    **{path.with_suffix(".binpb"): [str(path)] for path in DIALECTS.glob("*/schema.proto")},
}


def test_the_shipped_descriptors_are_the_compiled_protos():
    for compiled, sources in SOURCES.items():
        flags = f"-I{ROOT / 'proto'}", f"-I{DIALECTS}", "--descriptor_set_out=new"
        assert protoc.main(["protoc", *flags, *sources]) == 0
        fresh, shipped = (
            descriptor_pb2.FileDescriptorSet.FromString(path.read_bytes())
            for path in (Path("new"), compiled)
        )
        assert fresh == shipped, "run `make schema`"


def test_every_field_of_real_caffe_is_there_unchanged(real_caffe):
    dump = "from caffe.proto.caffe_pb2 import *; open('real', 'wb').write(DESCRIPTOR.serialized_pb)"
    real_caffe.run("python", "-c", dump)
    real = descriptor_pb2.FileDescriptorProto.FromString(Path("real").read_bytes())
    assert len(real.message_type) > 50
    for message in real.message_type:
        getattr(pb, message.name).DESCRIPTOR.CopyToProto(ours := descriptor_pb2.DescriptorProto())
        for field in ours.field:
            field.ClearField("json_name")
        assert all(field in ours.field for field in message.field), message.name
        for enum in ours.enum_type:  # Forks' values follow Caffe's.
            del enum.value[sum(value.number < 9000 for value in enum.value) :]
        assert all(enum in ours.enum_type for enum in message.enum_type), message.name


def test_messages_pickle():
    assert pickle.loads(pickle.dumps(pb.Datum(label=3))).label == 3


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("  ", "\t").replace("\n", " \n\n").encode(),
        CLEAN.replace("comment", "caf\xe9").encode("latin-1"),
        CLEAN.replace('"', "'").replace("{", "<").replace("}", ">").strip().encode(),
    ],
)
def test_files_as_people_save_them(content):
    Path("saved.PROTOTXT").write_bytes(content)
    assert read_net("saved.PROTOTXT") == read_net(write("clean", CLEAN))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            b'\nlayer {\n  nmae: "a" }',
            "^bad:3: LayerParameter has no field 'nmae'; did you mean 'name'",
        ),
        (b"state { phase: Train }", "^bad:1: unknown value Train; did you mean 'TRAIN'"),
        (b'name: "a"\nname: "b"', '^bad:2: .*multiple "name" fields'),
        (b"layer {\n", "^bad:1: .*Expected"),
        (b"input_dim: 1.5", "^bad:1: .*1.5"),
        (b"name: caf\xe9", "^bad:1: "),
        (b"layer { clip_param { min: 0 } }", r"^bad: missing layer\[0\].clip_param.max"),
        (b'input: "x" input_dim: [1, 2]', "^bad: .*four input_dim"),
        (CLEAN.encode("utf-16"), "UTF-16"),
    ],
)
def test_errors_name_the_file_and_line(content, message):
    Path("bad").write_bytes(content)
    with pytest.raises(FileError, match=message):
        read_net("bad")


def test_an_oversized_file_is_refused_unread():
    with Path("huge").open("wb") as file:
        file.truncate(2**26 + 1)
    with pytest.raises(FileError, match="the limit"):
        read_net("huge")


def test_the_old_solver_type():
    assert read_solver(write("s", "solver_type: RMSPROP")).type == "RMSProp"
    with pytest.raises(FileError, match="not both"):
        read_solver(write("s", 'solver_type: ADAM type: "Adam"'))
