"""Run a command, and print its time, peak memory and standard output as JSON.

A child's ru_maxrss is never below the peak of the process that started it. The harness is large, so it starts
each measured command through this script, which stays near 10 MB.
"""

import json
import os
import resource
import subprocess
import sys
import time


def main() -> int:
    limit = float(os.environ.get("BENCH_LIMIT", 0)) or None
    start = time.perf_counter()
    try:
        done = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, text=True, check=False, timeout=limit)
    except subprocess.TimeoutExpired:
        sys.exit(f"stopped after {limit:.0f} s")
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps({"seconds": seconds, "peak_bytes": peak, "output": done.stdout}))
    return done.returncode


if __name__ == "__main__":
    sys.exit(main())
