"""The search pipeline, and its later stages: features, reranking, calibration, feedback, explanations."""
