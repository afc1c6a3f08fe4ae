import numpy as np

import gpuops


def test_check_finds_an_input_that_the_launcher_gave_to_an_operator_as_out():
    def launch(x, out):
        gpuops.ops.abs(x, out=x)
        gpuops.ops.abs(x, out=out)

    report = gpuops.check(launch, np.abs, shapes=[[(40,)]], device="cpu")
    assert [each.kind for each in report.failures] == ["input-changed"]
