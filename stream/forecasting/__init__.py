"""From a window to a published forecast: features, baselines, blending and sweeps."""
