import sys

from partitioners.cli import main

sys.exit(main())
