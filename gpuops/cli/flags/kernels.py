"""The flags of `gpuops check` and `gpuops bench`, which both take a kernel in a file."""

from pathlib import Path
from typing import Annotated

import typer

from gpuops.cli.flags.shared import (
    CaseTimeout,
    CoverageFile,
    DeviceName,
    ExitFirst,
    HtmlFile,
    JsonFile,
    JunitFile,
    LastFailed,
    ListOnly,
    Load,
    Repeat,
    SarifFile,
    Seed,
    Shard,
    Skip,
    TextFlag,
    WorkerCount,
    Xfail,
    text_flag,
)

KernelFlag = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Default: the file's only kernel. check takes a glob too."),
]
Macros = Annotated[
    list[str] | None, typer.Option("-D", metavar="NAME[=VALUE]", help="Define a macro.")
]
CompilerOptions = Annotated[
    list[str] | None, typer.Option(metavar="FLAG", help="For NVRTC: --option=--use_fast_math.")
]
Threads = Annotated[int, typer.Option(min=1, max=1024, help="In a block.")]
OutputInit = Annotated[
    float | None, typer.Option(help="The output starts as this, and accumulates.")
]
DomainFlag = Annotated[
    str | None, typer.Option(metavar="LOW,HIGH", help="No input lies outside this.")
]
Ulp = Annotated[float | None, typer.Option(help="A tolerance in ULPs, in place of the default.")]
Rtol = Annotated[float | None, typer.Option(help="A relative tolerance, likewise.")]
Atol = Annotated[float | None, typer.Option(help="An absolute tolerance, likewise.")]
SignatureFlag = Annotated[
    str | None,
    typer.Option(metavar="TEXT", help='In its parameters\' names: "a[M, K], b[K, N] -> c[M, N]".'),
]
WhereFlag = Annotated[
    list[str] | None,
    typer.Option(metavar="TEXT", help='Conditions, such as "K % 4 == 0, 0 <= ids < V".'),
]
GridFlag = Annotated[
    str | None, typer.Option(metavar="X,Y,Z", help='Formulas, such as "cdiv(N, 16), cdiv(M, 16)".')
]
BlockFlag = Annotated[
    str | None, typer.Option(metavar="X,Y,Z", help="Formulas. Default: --threads.")
]
SharedFlag = Annotated[str | None, typer.Option(metavar="BYTES", help="Of dynamic shared memory.")]
ArgumentsFlag = Annotated[
    list[str] | None, typer.Option(metavar="NAME=FORMULA", help="Another parameter, as in lda=K.")
]
PrecisionFlag = Annotated[
    str | None,
    typer.Option(metavar="DTYPE", help="The kernel rounds to this, or tf32, on the way."),
]


def check(
    context: typer.Context,
    file: Annotated[
        str | None, typer.Argument(metavar="[FILE.cu|FILE.ptx|NAME...]", show_default=False)
    ] = None,
    reference: Annotated[
        str | None,
        typer.Option(metavar="MODULE:FUNCTION", help="Such as numpy:add or mine.py:softmax."),
    ] = None,
    like: Annotated[
        str | None,
        typer.Option(metavar="OPERATOR", help="Take its reference and signature, as in softmax."),
    ] = None,
    kernel: KernelFlag = None,
    signature: SignatureFlag = None,
    where: WhereFlag = None,
    grid: GridFlag = None,
    block: BlockFlag = None,
    shared: SharedFlag = None,
    arg: ArgumentsFlag = None,
    strict: Annotated[
        bool | None, typer.Option("--strict", help="What a kernel merely assumes fails it.")
    ] = None,
    precision: PrecisionFlag = None,
    torch: Annotated[
        bool, typer.Option("--torch", help="The reference, one of your own, takes PyTorch tensors.")
    ] = False,
    dtype: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Once, or for each pointer. Default: the kernel's types."
        ),
    ] = None,
    define: Macros = None,
    option: CompilerOptions = None,
    threads: Threads = 256,
    inplace: Annotated[bool, typer.Option("--inplace", help="The output may be an input.")] = False,
    aligned: Annotated[
        bool, typer.Option("--aligned", help="Pointers are always aligned to 256 bytes.")
    ] = False,
    output_init: OutputInit = None,
    deterministic: Annotated[bool, typer.Option(help="Two runs give the same bits.")] = True,
    max_elements: Annotated[int | None, typer.Option(help="No input is larger.")] = None,
    domain: DomainFlag = None,
    waive: Annotated[
        list[str] | None,
        typer.Option(metavar="CLASS", help="Such as nan, infinity, extremes or cancellation."),
    ] = None,
    ulp: Ulp = None,
    rtol: Rtol = None,
    atol: Atol = None,
    mismatches: Annotated[float, typer.Option(help="The share that may be wrong.")] = 0,
    save: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Save each finding's inputs here.")
    ] = None,
    replay: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Run only these saved inputs.")
    ] = None,
    tier: Annotated[str, typer.Option(help="full adds huge sizes on a GPU.")] = "quick",
    warnings_as_errors: Annotated[
        bool, typer.Option("--warnings-as-errors", help="A warning fails the kernel.")
    ] = False,
    timeout: Annotated[
        TextFlag, text_flag("SECONDS", "For a file (default: none), or each of a job's kernels.")
    ] = None,
    device: DeviceName = None,
    seed: Seed = "0",
    load: Load = None,
    json: JsonFile = None,
    junit: JunitFile = None,
    html: HtmlFile = None,
    sarif: SarifFile = None,
    coverage: CoverageFile = None,
    workers: WorkerCount = None,
    shard: Shard = None,
    repeat: Repeat = None,
    last_failed: LastFailed = False,
    exitfirst: ExitFirst = False,
    skip: Skip = None,
    xfail: Xfail = None,
    list_only: ListOnly = False,
) -> None:
    """Find the bugs in a kernel, or in all of a project's.

    With --reference or --like it takes a file. That needs a --signature, unless it has a plain
    form: kernel(inputs..., out, n) or kernel(inputs..., out, rows, cols).

    Otherwise it runs the [[tool.gpuops.kernel]] tables of pyproject.toml as a job: all, or those
    with these names, globs or files. The flags from --workers on are only for that.
    """
    from gpuops.cli.check import check

    sources = {name: context.get_parameter_source(name) for name in context.params}
    given = {
        name.removesuffix("_only"): context.params[name]
        for name, source in sources.items()
        if source and source.name == "COMMANDLINE" and name != "file"
    }
    known = [flag for parameter in context.command.params for flag in parameter.opts]
    raise typer.Exit(check([*[file or ""] * (file is not None), *context.args], given, known))


def bench(
    subjects: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[OPERATOR_OR_GLOB]... | FILE.cu",
            help="Default: the operators that have targets.",
            show_default=False,
        ),
    ] = None,
    dtype: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Measure this dtype. For FILE.cu, as in check."),
    ] = None,
    shape: Annotated[
        str | None,
        typer.Option(metavar="NxM", help="Of a full operand; or a signature's M=64,N=32."),
    ] = None,
    lines: Annotated[
        bool, typer.Option("--lines", help="Show counts by source line, as for FILE.cu.")
    ] = False,
    json: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the results.")] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw them, as .png, .svg or .pdf.")
    ] = None,
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Fail if worse than these saved results.")
    ] = None,
    timeout: CaseTimeout = 0,
    device: DeviceName = None,
    seed: Seed = "0",
    load: Load = None,
    reference: Annotated[
        str | None,
        typer.Option(metavar="MODULE:FUNCTION", help="For FILE.cu, as are the options below."),
    ] = None,
    kernel: KernelFlag = None,
    signature: SignatureFlag = None,
    where: WhereFlag = None,
    grid: GridFlag = None,
    block: BlockFlag = None,
    shared: SharedFlag = None,
    arg: ArgumentsFlag = None,
    precision: PrecisionFlag = None,
    define: Macros = None,
    option: CompilerOptions = None,
    threads: Threads = 256,
    output_init: OutputInit = None,
    domain: DomainFlag = None,
    ulp: Ulp = None,
    rtol: Rtol = None,
    atol: Atol = None,
) -> None:
    """Validate, then time on a GPU. Without one, count accesses, conflicts and spills."""
    from gpuops.cli.bench import Files, bench
    from gpuops.cli.bench_subjects import KernelFlags
    from gpuops.jobs.kernels.signature_launcher import LaunchFlags

    options = (*(f"-D{macro}" for macro in define or []), *(option or []))
    launch = LaunchFlags(
        signature, tuple(where or ()), grid, block, shared, tuple(arg or ()), threads
    )
    flags = KernelFlags(
        reference, kernel, options, launch, output_init, domain, ulp, rtol, atol, precision
    )
    files = Files(json, plot, baseline)
    status = bench(
        subjects or [], dtype or [], shape, flags, files, lines, device, seed, load or [], timeout
    )
    raise typer.Exit(status)
