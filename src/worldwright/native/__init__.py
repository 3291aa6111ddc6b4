"""What all machine code shares: `ww.kernel`, threads, the disk cache, generators, SIMD, and CPU or twin."""
