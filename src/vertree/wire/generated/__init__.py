"""The stubs of protos/, which `make stubs` writes."""
