# Every target sets up what it needs in .venv. Python 3.11 or later is all it takes.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CAFFE_PREFIX ?= $(CURDIR)/.caffe
OPENCV4_PYTHON ?= $(CURDIR)/.opencv4/bin/python
PYTORCH_PYTHON ?= $(CURDIR)/.pytorch/bin/python
CUDA ?= 13
# Apart from .venv, where CuPy would move the tests of `solver_mode: GPU` to the GPU.
GPU_VENV ?= .venv-cuda$(CUDA)
DIALECTS := pycaffe_lite/dialects
PROTOC := $(BIN)/python -m grpc_tools.protoc --proto_path=proto --proto_path=$(DIALECTS)

.PHONY: demo test lint parity schema recordings benchmark gpu platforms runtimes study caffe opencv4

demo: $(VENV)/installed
	$(BIN)/pycaffe-lite demo

test: $(VENV)/installed-dev
	$(BIN)/pytest --numprocesses=2 --dist=worksteal $(PYTEST_FLAGS)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# All the tests, with the live comparisons against real Caffe and OpenCV 4. Needs micromamba.
parity: caffe opencv4
	CAFFE_PREFIX=$(CAFFE_PREFIX) OPENCV4_PYTHON=$(OPENCV4_PYTHON) $(MAKE) test

recordings: caffe $(VENV)/installed-dev
	CAFFE_PREFIX=$(CAFFE_PREFIX) $(BIN)/python -m tests.parity.record

benchmark: caffe $(VENV)/installed
	$(BIN)/pip install --quiet torch==2.13.0
	CAFFE_PREFIX=$(CAFFE_PREFIX) $(BIN)/python benchmarks/speed.py

# Needs an NVIDIA GPU and its driver.
gpu: $(GPU_VENV)/installed-gpu | $(PYTORCH_PYTHON)
	$(PYTORCH_PYTHON) -m pip install --quiet numpy 'torch==2.13.*'
	$(GPU_VENV)/bin/python -m tests.on_gpu --pytorch $(PYTORCH_PYTHON)

# PLATFORMS chooses among windows, arm64, newest and oldest. See docs/platforms.md.
platforms: | .platforms/uv/bin/uv
	$(PYTHON) tools/platforms.py $(PLATFORMS) $(if $(PYTEST_FLAGS),--pytest $(PYTEST_FLAGS))

.platforms/uv/bin/uv:
	$(PYTHON) -m venv .platforms/uv
	.platforms/uv/bin/pip install --quiet uv

# Needs CAFFE_ZOO and micromamba. See docs/runtimes.md.
runtimes: export CAFFE_PREFIX := $(CAFFE_PREFIX)
runtimes: export OPENCV4_PYTHON := $(OPENCV4_PYTHON)
runtimes: caffe opencv4 .runtimes/venv/installed
	.runtimes/venv/bin/python -m tools.runtimes $(RUNTIMES_FLAGS)
	$(if $(RUNTIMES_FLAGS),,.runtimes/venv/bin/pytest --quiet tools/runtimes)

# Of pnnx, only the converter itself is used, which needs no PyTorch.
.runtimes/venv/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --editable . matplotlib pytest ncnn openvino \
		'opencv-contrib-python-headless>=5'
	$(@D)/bin/pip install --quiet --no-deps pnnx
	touch $@

# STUDY_FLAGS names the data: --fashion-mnist DIR [--mnist DIR]
study: $(VENV)/installed-dev
	$(BIN)/python benchmarks/study/run.py $(STUDY_FLAGS)

schema: $(VENV)/installed-dev
	$(PROTOC) --descriptor_set_out=pycaffe_lite/schema/caffe.binpb caffe.proto weights.proto
	for fragment in $(DIALECTS)/*/schema.proto; do \
		$(PROTOC) --descriptor_set_out=$${fragment%.proto}.binpb $$fragment || exit; \
	done

caffe:
	tools/install-caffe $(CAFFE_PREFIX)

# The last OpenCV that reads Caffe's files, in an environment of its own.
opencv4: | $(OPENCV4_PYTHON)
	$(OPENCV4_PYTHON) -m pip install --quiet 'opencv-python-headless>=4.12,<5'

$(OPENCV4_PYTHON) $(PYTORCH_PYTHON):
	$(PYTHON) -m venv $(dir $(@D))

$(BIN)/pip:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=...")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/installed

$(GPU_VENV)/installed-gpu: pyproject.toml
	$(PYTHON) -m venv $(GPU_VENV)
	$(GPU_VENV)/bin/pip install --quiet --editable '.[dev,cuda$(CUDA)]'
	touch $@
