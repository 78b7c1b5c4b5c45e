"""The boundary between parties: messages, their conversion, and channels."""

import os

# gRPC's own log would bury the one line that names a failure's cause.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
