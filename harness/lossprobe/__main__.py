import sys
from pathlib import Path

# As under the installed command: a `statistics.py` in the working folder must hide nothing.
if sys.path[0] == str(Path.cwd()):
    sys.path.append(sys.path.pop(0))

from lossprobe.cli import main

main()
