"""`make bench`: whelk beside Triton, nginx and the bare engine. See docs/performance.md."""

import os
import sys

from scripts.shell import ROOT

sys.path.append(str(ROOT / "python"))  # the checkout's own whelk.pipeline
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # for every side, as whelk does for itself
