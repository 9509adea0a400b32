"""A llama.cpp server for one model, which prints its address and runs until its input closes.

python -m benchmarks.live.llama MODEL THREADS
"""

import os
import sys

from tasuki.models.local import gguf_path

MAX_TOKENS = 200


def main(model: str, threads: int) -> None:
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")  # or threads starve each other on a busy machine
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = str(gguf_path(model))
    params.verbosity = -1
    params.n_ctx = 8192
    params.n_parallel = 1
    params.n_predict = MAX_TOKENS
    params.cache_ram_mib = 2048  # keeps the prompts of agents that are waiting their turn
    params.sampling.temp = 0
    params.cpuparams.n_threads = threads
    params.cpuparams_batch.n_threads = threads
    server = xllamacpp.Server(params)
    print(server.listening_address, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
