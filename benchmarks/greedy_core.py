"""rt-core, with a Python thread that holds the GIL for a second at each SIGUSR1."""

import signal
import sys
import threading
import time

from servocell.core.main import main


def hog(length: int) -> None:
    while True:
        signal.sigwait([signal.SIGUSR1])
        sum(range(length))  # One call into C, in which the GIL is never given up.


if __name__ == "__main__":
    began = time.thread_time()
    sum(range(10**7))
    per_second = round(10**7 / (time.thread_time() - began))
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    threading.Thread(target=hog, args=[per_second], daemon=True).start()
    sys.exit(main())
