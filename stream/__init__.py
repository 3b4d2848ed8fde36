"""The core: reading batches, meter state, cleaning, features, blending and the engine."""
