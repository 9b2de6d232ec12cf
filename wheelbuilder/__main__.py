"""`python -m wheelbuilder`."""

import sys

from wheelbuilder.cli import main

sys.exit(main())
