"""A finding's inputs in a file, for replay. docs/checking.md describes the format."""

import io
import json
import operator
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from gpuops.checker.huge_points import probe_at
from gpuops.checker.huge_sizes import Probe
from gpuops.checker.options import MAX_CASE_ELEMENTS, OFFSETS, STRIDED, CheckOptions
from gpuops.checker.scenario import Scenario
from gpuops.checker.values import BY_WORDS, ValueKind
from gpuops.core.spec import as_shape
from gpuops.documents import Format
from gpuops.emulator.schedules import Schedule
from gpuops.errors import GpuopsError, UsageError
from gpuops.files import save_file
from gpuops.harness.shapes import Point, Shapes
from gpuops.numerics.dtypes import ML_TYPES, as_dtype, bits

FORMAT = Format("gpuops-inputs", 3)
_OF_VALUES = {"data": str, "is_biased": bool}
_FIELDS = {"layout": str, "laid_out": int | None, "in_place": int | None, "repeats": bool}


def prepare_folder(given: str | os.PathLike[str]) -> Path:
    folder = Path(given)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot save in {folder}: {error.strerror}") from None
    return folder


def save(folder: Path, kind: str, options: CheckOptions, case: Scenario | Probe) -> Path:
    """The name comes from the contents, so another finding's file is never replaced."""
    header = FORMAT.header | {"kind": kind}
    header["dtypes"] = [dtype.name for dtype in options.dtypes]
    header["dimensions"], arrays = dict(case.point or {}), {}
    if isinstance(case, Probe):
        header |= {"probe": case.shape, "is_whole": case.is_whole}
    else:
        header |= {"data": case.values.words, "is_biased": case.values.is_biased}
        header["turn"] = case.values.turn
        header["schedule"] = case.schedule._asdict()
        header["moves_approximations"] = case.moves_approximations
        header |= {name: getattr(case, name) for name in _FIELDS}
        # NumPy's format has no bfloat16 or float8.
        arrays = {
            f"input{i}": bits(x) if x.dtype.type in ML_TYPES else x
            for i, x in enumerate(case.inputs)
        }
    text = json.dumps(header)
    checksum = zlib.crc32(repr([text, *(x.shape for x in arrays.values())]).encode())
    for x in arrays.values():
        checksum = zlib.crc32(x.tobytes(), checksum)
    contents, path = io.BytesIO(), folder / f"{kind}-{checksum:08x}.npz"
    np.savez_compressed(contents, header=np.array(text), **arrays)  # type: ignore[arg-type]
    save_file(path, contents.getvalue())
    return path


def load(path: str | os.PathLike[str], options: CheckOptions) -> Scenario | Probe:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > 9 * MAX_CASE_ELEMENTS:
                raise UsageError("it is larger than any case")
        with np.load(path, allow_pickle=False) as file:
            return _read(file, options)
    except OSError as error:
        reason = error.strerror or str(error)
    except GpuopsError as error:
        reason = str(error)
    except Exception:  # the readers of zip, npy and JSON raise many kinds
        reason = "it is damaged, or is not a file of saved inputs"
    raise UsageError(f"cannot replay {os.fspath(path)}: {reason}")


def _read(file: Any, options: CheckOptions) -> Scenario | Probe:
    header = json.loads(str(file["header"]))
    FORMAT.check(header)
    dtypes = tuple(map(as_dtype, header["dtypes"]))
    if dtypes != options.dtypes:
        saved, wanted = (", ".join(map(str, types)) for types in (dtypes, options.dtypes))
        raise UsageError(f"it holds {saved}, but the inputs are {wanted}")
    # Version 1 has no dimensions, turn or is_whole.
    point = {name: operator.index(extent) for name, extent in header.get("dimensions", {}).items()}
    if "probe" in header:
        shape = as_shape(header["probe"])
        if not options.sized:
            return Probe(shape)
        if set(point) != set(options.sized.names) or not options.sized.holds(point):
            point = dict(_point_of((shape,) * len(dtypes), point, options))
        return probe_at(options.sized, point, bool(header.get("is_whole")))

    stored = [file[f"input{i}"] for i in range(len(dtypes))]
    inputs = [x.view(d) if d.type in ML_TYPES else x for x, d in zip(stored, dtypes, strict=True)]
    kind = BY_WORDS.get(header["data"], ValueKind(header["data"]))
    values = kind._replace(
        is_biased=header["is_biased"], turn=operator.index(header.get("turn", 0))
    )
    scalars = {options.names[i]: inputs[i] for i in options.scalars if not inputs[i].ndim}
    hints = point | {name: int(x) for name, x in scalars.items() if x.dtype.kind in "iu"}
    fields = {name: header[name] for name in _FIELDS}
    fields["point"] = _point_of(tuple(x.shape for x in inputs), hints, options)
    # Version 2 has neither of these.
    fields["moves_approximations"] = bool(header.get("moves_approximations"))
    fields["schedule"] = Schedule(**header.get("schedule", {}))
    scenario = Scenario(tuple(inputs), values, **fields)
    if not (
        all(isinstance(header[name], type) for name, type in (_FIELDS | _OF_VALUES).items())
        and tuple(x.dtype for x in inputs) == dtypes
        and scenario.layout in ("contiguous", *OFFSETS, *STRIDED)
        and all(map(_is_an_order, scenario.schedule))
        and scenario.in_place in (None, *range(len(inputs)))
    ):
        raise ValueError
    return scenario


def _is_an_order(order: object) -> bool:
    return order in ("forward", "reversed") or (type(order) is int and order >= 0)


def _point_of(shapes: Shapes, hints: Point, options: CheckOptions) -> Point:
    if not options.sized:
        return {}
    if (point := options.sized.point_of(shapes, hints)) is None:
        listed = ", ".join(map(str, shapes))
        raise UsageError(f"its shapes, {listed}, do not meet the signature and its conditions")
    return point
