import sys

from cudaresolve.cli import main

sys.exit(main())
