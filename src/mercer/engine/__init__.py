"""The kernel matrix that is never stored: tiles, threads, memory, partitions and neighbours."""
