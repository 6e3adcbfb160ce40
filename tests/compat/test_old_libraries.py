"""What `run` gives a script, in either Python."""

from tests.support import write

SCRIPT = """
import collections, importlib.util, sys, time
import caffe

assert not {"yaml", "scipy.misc", "PIL.Image"} & set(sys.modules)
assert importlib.util.find_spec("yaml").origin.endswith("__init__.py")
import yaml
from PIL import Image
from scipy.misc import imresize

assert yaml.load("a: [1]") == {"a": [1]} == yaml.load("a: [1]", Loader=yaml.FullLoader)
try:
    yaml.load("!!python/name:len")
except yaml.YAMLError:
    print("safe")
assert Image.ANTIALIAS == Image.LANCZOS and isinstance([], collections.Iterable) and time.clock()
assert imresize([[0.0, 1.0]], 2.0).shape == (2, 4)

sys.modules["cupy"] = None
for _ in range(2):
    caffe.set_mode_gpu()
    caffe.set_device(1)
n = caffe.NetSpec()
n.x = caffe.layers.Parameter(shape=dict(dim=[2]))
net = caffe.Net(n, caffe.TEST)
print(net.forward()["x"], type(net.params["x"]) is caffe._caffe.BlobVec, caffe.get_num_threads())
"""


def test_a_script_finds_its_libraries_as_they_were_and_needs_no_gpu(command):
    done = command("run", "--threads", 5, write("a.py", SCRIPT))
    assert done.stdout == "safe\n[0. 0.] True 5\n"
    (warning,) = done.stderr.splitlines()
    assert "Use CPU. The script calls set_mode_gpu(), but there is no usable GPU" in warning
