"""3D sensing: locate, design, measure, reconstruct."""
