import sys

from metercast.cli.main import main

sys.exit(main())
