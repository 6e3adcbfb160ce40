import sys

from pycaffe_lite.cli.main import main

sys.exit(main())
