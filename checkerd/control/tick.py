"""What a generated timer runs: `python -m checkerd.control.tick SOCKET SCHEDULE` wakes the daemon and exits."""

import sys

from checkerd.control.client import Client
from checkerd.errors import Refused, Unreachable

if __name__ == "__main__":
    try:
        Client([sys.argv[1]]).ask("schedule.tick", {"schedule": sys.argv[2]})
    except Unreachable as error:
        # Not a failure of this unit: a daemon works out what is due when it starts.
        print(error, file=sys.stderr)
    except Refused as error:
        sys.exit(str(error))
