"""What `sealbook run` and `sealbook demo` do. It loads only when they are called."""
