"""Runs the exports of published models in other runtimes. `make runtimes` starts it."""

import os

# Both report their use by default, from the moment they are imported. pnnx holds an ONNX Runtime.
os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1")
