"""`make bench`: whelk beside Triton, nginx and the bare engine. See docs/performance.md."""

import sys

from scripts.shell import ROOT

sys.path.append(str(ROOT / "python"))  # the checkout's own whelk.pipeline
