"""What programs do under the launcher, beyond computing."""

from launching import launch, output, write


def test_spawn_runs_workers_and_reports_their_failures(tmp_path):
    source = """
        import os, time
        import torch
        import torch.multiprocessing as mp

        def work(rank, queue):
            queue.put((torch.__name__, torch.full((2,), rank).sum().item()))

        def fail(rank, how):
            if rank == 0:
                time.sleep(600)
            os._exit(3) if how == "exit" else {}["long " * 100_000]

        if __name__ == "__main__":
            queue = mp.get_context("spawn").SimpleQueue()
            mp.spawn(work, (queue,), nprocs=2)
            print(sorted([queue.get(), queue.get()]))
            for how in ("exit", "raise"):
                try:
                    mp.spawn(fail, (how,), nprocs=2, start_method="fork")
                except (mp.ProcessExitedException, mp.ProcessRaisedException) as error:
                    print(str(error).splitlines()[0], "KeyError" in str(error))
            print(mp.active_children())
    """
    assert output(launch(write(tmp_path, source))).splitlines() == [
        "[('reftorch', 0), ('reftorch', 2)]",
        "process 1 ended with exit code 3 False",
        "process 1 raised an error: True",
        "[]",
    ]


def test_what_programs_do_once_they_find_cuda(tmp_path):
    source = """
        import torch
        from torch.cuda.amp import GradScaler, autocast

        assert torch.cuda.is_available() and torch.cuda.get_device_capability() < (7, 0)
        assert torch.cuda.get_device_properties(0).name == torch.cuda.get_device_name()
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        with torch.cuda.device(0):
            x = torch.cuda.LongTensor([1, 2])
        end.record(torch.cuda.current_stream())
        assert start.elapsed_time(end) > 0 > end.elapsed_time(start)
        assert isinstance(x, torch.cuda.LongTensor)
        assert not isinstance(x.cpu(), torch.cuda.LongTensor)
        torch.testing.assert_close(x, x.cpu())
        states, drawn = torch.cuda.get_rng_state_all(), torch.rand(3)
        torch.cuda.set_rng_state_all(states)
        assert torch.rand(3).equal(drawn)
        print(x.type(torch.cuda.FloatTensor))
    """
    printed = output(launch(write(tmp_path, source), REFTORCH_BACKEND="strict"))
    assert printed == "tensor([1., 2.])\n"
