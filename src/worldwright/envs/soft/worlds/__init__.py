"""Bodies and worlds of voxels, and their files."""
