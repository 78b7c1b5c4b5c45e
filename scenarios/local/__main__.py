"""The forkserver's program: `python -m vertree.scenarios.local LINE`."""

import gc

if __name__ == "__main__":
    gc.disable()  # Imports make little garbage, and looking for it takes a tenth of their time.
    from vertree.scenarios.local import forkserver

    forkserver.main()
