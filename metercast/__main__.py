import sys

from metercast.cli import main

sys.exit(main())
