from tests.driver.soak import soak


def test_processes_take_turns_at_vram_and_leave_nothing_when_killed(hipcc, tmp_path):
    soak(hipcc("soak.hip", "-O3", targets=["gfx1030"]), tmp_path, 3, processes=4, streams=4)
