"""Text and image features that families share."""
