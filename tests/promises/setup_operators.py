"""For `--load`. Operators with right results, whose runs show how the command was set up."""

import os
from pathlib import Path

from tests.promises.declaring import ONE_TO_TWO, declare, kernel


def copy_aloud(x, out):
    print("a launcher's chatter", flush=True)
    Path("parent").write_text(str(os.getppid()))
    out.set(x.get())


declare("chatty", copy_aloud, dtypes=["float32", "int32"], **ONE_TO_TWO)
declare(
    "uncovered",
    copy_aloud,
    dtypes=["float32", "int8"],
    examples=lambda dtype: [{}] * (dtype != "int8"),
    **ONE_TO_TWO,
)
declare("slow", kernel("counts_to_a_million"), **ONE_TO_TWO)
