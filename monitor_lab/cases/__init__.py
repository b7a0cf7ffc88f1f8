"""Files in, labelled cases out."""
