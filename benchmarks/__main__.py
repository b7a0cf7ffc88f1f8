"""`make bench`. Name benchmarks to run only those; docs/performance.md gives their methods."""

import importlib
import sys

NAMES = ("search_cost", "throughput", "local_speed", "scale", "intervals", "injection")

for name in sys.argv[1:] or NAMES:
    print(f"\n== {name}", flush=True)
    importlib.import_module(f"benchmarks.{name}").main()
