"""What the lab adds to GEPA."""
