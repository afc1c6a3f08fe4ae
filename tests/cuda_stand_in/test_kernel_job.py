from tests.jobs.kernels.running import FILE, check, write_project


def test_a_gpu_runs_a_kernel_with_accepted_faults_and_is_spared_any_other(tmp_path):
    accepted = """define = ["RACE", "TAIL"]
accept = [
    { kind = "race", reason = "nothing reads it" },
    { kind = "out-of-bounds", reason = "buffers are padded", unless = "N % 4 == 0" },
]"""
    write_project(tmp_path, FILE + accepted, f'name = "faulty"\ndefine = "TAIL"\n{FILE}')
    outcome = check(tmp_path, "--device=cuda")
    assert sorted(own[:2] for own in outcome.findings("negate")) == [
        ("accepted", "out-of-bounds"),
        ("accepted", "race"),
    ]
    assert " cases on cuda:0" in outcome["negate"]["message"]
    assert [own[1] for own in outcome.findings("faulty")] == ["out-of-bounds", "not-launched"]
