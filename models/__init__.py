"""Networks, online baselines, training, scoring and model folders."""
