"""The entry point of both executables: `wcirs` for a terminal, `WCIRS Reader` for a desktop."""

import multiprocessing
import sys
from pathlib import Path

multiprocessing.freeze_support()  # a worker process runs this executable too
if Path(sys.executable).stem == "wcirs":
    from wcirs_app.cli import main
else:
    from wcirs_app.desktop import main

main()
