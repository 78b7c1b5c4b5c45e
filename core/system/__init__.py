"""The machine: arrays, files, memory, threads and progress."""
