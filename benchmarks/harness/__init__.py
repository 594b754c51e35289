"""What benchmarks and tests share: real server processes, and a light load generator."""
