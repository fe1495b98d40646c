"""`make bench [ONLY=name]`. Each module's run() returns, for each peer, its time over ours."""

import importlib
import pkgutil
import sys

from tests import benchmarks

available = [m.name for m in pkgutil.iter_modules(benchmarks.__path__) if m.name != "__main__"]
names = sys.argv[1:] or available
if unknown := set(names) - set(available):
    sys.exit(f"No benchmark is called {', '.join(unknown)}. Choose from: {', '.join(available)}.")
results = {name: importlib.import_module(f"tests.benchmarks.{name}").run() for name in names}
for name, ratios in results.items():
    for peer, ratio in ratios.items():
        print(f"{name} {peer} {ratio:.2f}")
