"""Fine-tuning and distilling the encoder and the cross-encoder."""
