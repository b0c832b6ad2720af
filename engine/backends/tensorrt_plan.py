"""Builds TensorRT plans, and keeps them: a build takes minutes, and a plan fits one set-up only."""

import logging
import platform
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from callosity.engine.bundles.bundle import INPUT, sha256
from callosity.engine.errors import BackendError
from callosity.engine.files import save
from callosity.engine.geometry import Size

log = logging.getLogger(__name__)

OLDEST, NEWEST_MAJOR = (10, 3), 11
_PROFILES = ((1, 1, 2), (3, 8, 16), (17, 32, 64))
"""The least, the likeliest and the most crops that each optimisation profile is tuned for."""


def profiles(most: int) -> list[tuple[int, ...]]:
    """The profiles of a network that is never given more crops than this."""
    return [tuple(min(count, most) for count in each) for each in _PROFILES if each[0] <= most]


class TensorRT:
    """The `tensorrt` module. Most of its calls report failure by their return value alone."""

    def __init__(self, module: Any, gpu: str) -> None:
        version = tuple(int(part) for part in module.__version__.split(".")[:2])
        if version < OLDEST or version[0] > NEWEST_MAJOR:
            raise BackendError(
                f"TensorRT {module.__version__} is not supported: install a version from 10.3 to 11"
            )
        self.module, self.gpu = module, gpu
        self._errors: list[str] = []
        errors = self._errors

        class Logger(module.ILogger):  # type: ignore[misc]
            """Keeps errors to explain failures with. The stock logger would write among answers."""

            def log(self, severity: Any, message: str) -> None:
                if int(severity) <= int(module.ILogger.Severity.ERROR):
                    errors[:] = [*errors[-4:], message]
                log.debug("TensorRT: %s", message)

        self._logger = Logger()
        self._runtime = self.checked(module.Runtime(self._logger), "create a runtime")

    def checked[T](self, result: T | None, action: str) -> T:
        if result is None or result is False:
            causes, self._errors[:] = "; ".join(self._errors), []
            raise BackendError(f"TensorRT could not {action}: {causes or 'it gave no reason'}")
        return result

    def engine(self, onnx: bytes, size: Size, most: int) -> Any:
        """The engine for an FP16 graph: from the cache, or built and then cached."""
        path = self.plan_path(onnx, most)
        if (plan := _read_plan(path)) and (
            engine := self._runtime.deserialize_cuda_engine(plan)
        ) is not None:
            return engine
        log.warning(
            "building a TensorRT plan for %s; this happens once and may take minutes", self.gpu
        )
        plan = self._build(onnx, size, most)
        engine = self.checked(self._runtime.deserialize_cuda_engine(plan), "load the plan it built")
        try:
            save(path, sha256(plan).encode() + plan)
        except OSError as error:
            log.warning(
                "the plan cannot be kept in %s, so every start builds it: %s", path.parent, error
            )
        return engine

    def plan_path(self, onnx: bytes, most: int) -> Path:
        key = (
            sha256(onnx),
            self.module.__version__,
            self.gpu,
            platform.system(),
            platform.machine(),
            profiles(most),
        )
        return user_cache_path("callosity") / "tensorrt" / f"{sha256(repr(key).encode())}.plan"

    def _build(self, onnx: bytes, size: Size, most: int) -> bytes:
        trt = self.module
        builder = self.checked(trt.Builder(self._logger), "create a builder")
        flags = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
        network = self.checked(builder.create_network(flags), "create a network")
        parser = self.checked(trt.OnnxParser(network, self._logger), "create a parser")
        if not (parsed := parser.parse(onnx)):
            self._errors += [str(parser.get_error(i)) for i in range(parser.num_errors)]
        self.checked(parsed, "parse the network")
        config = self.checked(builder.create_builder_config(), "create a configuration")
        for batches in profiles(most):
            profile = self.checked(builder.create_optimization_profile(), "create a profile")
            profile.set_shape(INPUT, *[(batch, size.height, size.width, 3) for batch in batches])
            self.checked(
                config.add_optimization_profile(profile) >= 0, f"add the profile {batches}"
            )
        return bytes(
            self.checked(builder.build_serialized_network(network, config), "build a plan")
        )


def _read_plan(path: Path) -> bytes | None:
    """A cached plan, unless it is missing or damaged: TensorRT trusts whatever it is given."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    digest, plan = stored[:64], stored[64:]
    return plan if digest == sha256(plan).encode() else None
