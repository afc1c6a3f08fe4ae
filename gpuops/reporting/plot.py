"""An accuracy sweep's error against its input, as a plot."""

import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gpuops.errors import DeviceError, UsageError
from gpuops.files import save_file
from gpuops.numerics.dtypes import is_float, widen
from gpuops.opdef.elementwise import Elementwise
from gpuops.validation.accuracy import Accuracy, AccuracySweep, bin_values

_FORMATS = (".png", ".svg", ".pdf")
_MAX_PANELS, _COLUMNS = 48, 4


def check_picture(path: Path) -> None:
    """Refuses now what would fail after a long measurement."""
    if path.suffix.lower() not in _FORMATS:
        raise UsageError(f"a plot's name must end in {', '.join(_FORMATS)}, unlike {path}")
    if path.is_dir() or not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise UsageError(f"cannot write {path}: it must be a file in a writable folder")
    try:
        import matplotlib  # noqa: F401
    except ImportError:
        raise DeviceError("a plot needs Matplotlib: pip install matplotlib") from None


def save_picture(path: Path, figure: Any) -> None:
    image = io.BytesIO()
    figure.savefig(image, format=path.suffix[1:].lower())
    save_file(path, image.getvalue())


def check_plot(path: Path, sweeps: Sequence[AccuracySweep]) -> None:
    check_picture(path)
    if len(sweeps) > _MAX_PANELS:
        raise UsageError(
            f"a plot holds {_MAX_PANELS} panels, not {len(sweeps)}; choose fewer dtypes or names"
        )
    for sweep in sweeps:
        if not isinstance(sweep.operator, Elementwise):
            raise UsageError(f"{sweep.operator.name} is not elementwise, so it cannot be plotted")


def write_plot(path: Path, results: Sequence[Accuracy], title: str) -> None:
    from matplotlib.figure import Figure

    columns = min(len(results), _COLUMNS)
    rows = -(-len(results) // columns)
    figure = Figure(figsize=(max(4.2 * columns, 7), 2.8 * rows + 0.5), layout="constrained")
    figure.suptitle(title, parse_math=False)
    for position, result in enumerate(results, start=1):
        _draw(figure.add_subplot(rows, columns, position), result)
    save_picture(path, figure)


def _draw(axes: Any, result: Accuracy) -> None:
    name = next(declared.name for declared in result.operator.inputs if not declared.dtypes)
    x, errors = widen(bin_values(result.dtype)).astype(np.float64), result.profile
    is_shown = (errors >= 0) & np.isfinite(x)
    top = max(errors[np.isfinite(errors)].max(), 1)
    positions = np.log2(np.abs(x)) if is_float(result.dtype) else x
    for sign, marker, chosen in (("> 0", "o", x >= 0), ("< 0", "x", x < 0)):
        if (points := chosen & is_shown & np.isfinite(errors)).any():
            axes.plot(positions[points], errors[points], marker, ms=2.5, label=f"{name} {sign}")
    if (wrong := is_shown & np.isinf(errors)).any():
        axes.plot(positions[wrong], [top] * wrong.sum(), "r^", label="wrong NaN or infinity")

    tolerance = result.operator.tolerances[result.dtype]
    if is_float(result.peak.dtype) and not (tolerance.bound or tolerance.rtol or tolerance.atol):
        axes.axhline(tolerance.ulp, color="grey", linestyle="--", label="tolerance")
    if top > 30:
        axes.set_yscale("symlog", linthresh=1)
    else:
        axes.yaxis.get_major_locator().set_params(integer=True)
        axes.set_ylim(-0.2, max(top, tolerance.ulp) * 1.35)
    axes.set(
        title=f"{result.operator.name} {result.dtype}",
        xlabel=f"log2 |{name}|" if is_float(result.dtype) else name,
        ylabel="worst error" + " (ULP)" * is_float(result.peak.dtype),
    )
    axes.locator_params("x", nbins=6)
    axes.legend(loc="upper left", ncols=3, fontsize="x-small")
