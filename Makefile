PYTHON ?= python$(shell cat .python-version)
TRITON_PYTHON ?= python3.12
VENV ?= .venv
BIN := $(VENV)/bin
PACKAGES := benchmarks cli engine export proto server survey training

# A strict editable install links each file, so it is redone whenever one comes or goes.
FILES := $(shell find $(PACKAGES) -type f -not -name '*.pyc' | sort | cksum | cut -d' ' -f1)
INSTALL := $(BIN)/pip install --quiet --config-settings editable_mode=strict --editable

.PHONY: demo test lint arm peers proto

demo: $(VENV)/.plain-$(FILES)
	$(BIN)/callosity demo $(if $(PHOTOS),"$(PHOTOS)")

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile
	PYTHON=$(abspath $(BIN))/python tests/install.sh

lint: $(VENV)/.dev-$(FILES)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The plain install on aarch64, under QEMU. It needs Debian's mmdebstrap and qemu-user-static.
arm: $(VENV)/.dev-$(FILES)
	PYTHON=$(abspath $(BIN))/python tests/arm.sh $(if $(PHOTOS),"$(PHOTOS)")

# Triton needs NumPy 1, which has no build past Python 3.12. So it has an environment of its own,
# with our ONNX Runtime and OpenCV.
peers: $(BIN)/pip
	$(INSTALL) '.[peers]'
	$(TRITON_PYTHON) -m venv build/triton
	build/triton/bin/pip install --quiet nvidia-pytriton==0.7.0 'numpy<2' pillow pydantic
	build/triton/bin/pip install --quiet --no-deps . \
		$$($(BIN)/pip freeze | grep -E '^(onnxruntime|opencv|simplejpeg)')
	$(BIN)/callosity bench $(if $(PHOTOS),"$(PHOTOS)") --peers build/triton/bin/python --seconds 6

# Generated code makes its generator's version the oldest that it runs with, so use an old one.
proto:
	$(PYTHON) -m venv build/protoc
	build/protoc/bin/pip install --quiet grpcio-tools==1.74.0
	build/protoc/bin/python -m grpc_tools.protoc -Icallosity/proto=proto proto/v1/callosity.proto \
		--python_out=build/protoc --pyi_out=build/protoc --grpc_python_out=build/protoc
	build/protoc/bin/python -m grpc_tools.protoc -Icallosity/proto=proto proto/inference/inference.proto \
		--python_out=build/protoc --pyi_out=build/protoc
	cp -r build/protoc/callosity/proto/* proto

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.plain-$(FILES): pyproject.toml | $(BIN)/pip
	$(INSTALL) .
	rm -f $(VENV)/.plain-* && touch $@

$(VENV)/.dev-$(FILES): pyproject.toml | $(BIN)/pip
	$(INSTALL) '.[dev]'
	rm -f $(VENV)/.dev-* && touch $@
