"""One transcript in, one judgement out."""
